//! What the command line comes to.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use barelog::{IoMode, Key, Locator, Options};

use crate::arguments::{Arguments, Io};
use crate::budget::Budget;
use crate::ids::NodeId;
use crate::security::Security;

pub(crate) struct Settings {
    pub(crate) device: Locator,
    pub(crate) options: Options,
    pub(crate) node: NodeId,
    /// This node is always in it.
    pub(crate) roster: BTreeMap<NodeId, String>,
    pub(crate) bootstrap: bool,
    pub(crate) has_old_stores: bool,
    has_opened: AtomicBool,
    pub(crate) security: Arc<Security>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) max_body: usize,
    pub(crate) max_connections: u32,
    pub(crate) caller_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) election_timeout: Duration,
    pub(crate) replicas: Option<usize>,
    pub(crate) zone: Option<String>,
    pub(crate) replace_after: Duration,
    pub(crate) move_rate: u64,
}

impl Settings {
    /// It holds for the first opening of the store, and for no later one.
    pub(crate) fn accepts_old_store(&self) -> bool {
        !self.has_opened.swap(true, Ordering::Relaxed) && self.has_old_stores
    }

    pub(crate) fn new(
        arguments: Arguments,
        security: Security,
        listening: SocketAddr,
    ) -> anyhow::Result<Self> {
        let options = Options::default().io(match arguments.io {
            Io::Auto => IoMode::Auto,
            Io::Uring => IoMode::Uring,
            Io::Sync => IoMode::Sync,
        });
        let budget = Budget::new(arguments.memory);
        // Replicas that are damaged in different entries can then mend each other.
        let options = options.checksum_each_batch(true).memory_budget(budget.store);
        let options =
            options.scrub_interval(arguments.scrub_interval).scrub_rate(arguments.scrub_rate);
        let read =
            |path| Key::read(path).with_context(|| format!("cannot read a key from {path:?}"));
        let key = arguments.key_file.as_deref().map(read).transpose()?;
        let options = key.into_iter().fold(options, Options::key);
        let options = arguments.size.into_iter().fold(options, Options::max_size);
        let node = arguments.node();
        Ok(Self {
            device: Locator::parse(&arguments.device)?,
            options: arguments.wal_size.into_iter().fold(options, Options::wal_size),
            node,
            bootstrap: arguments.bootstrap || arguments.roster.is_none(),
            roster: arguments.roster.unwrap_or_else(|| [(node, listening.to_string())].into()),
            has_old_stores: arguments.accept_old_store,
            has_opened: AtomicBool::new(false),
            security: Arc::new(security),
            budget: Arc::new(budget),
            max_body: arguments.max_body,
            max_connections: arguments.max_connections,
            caller_timeout: arguments.caller_timeout,
            stall_timeout: arguments.stall_timeout,
            election_timeout: arguments.election_timeout,
            replicas: arguments.replicas,
            zone: arguments.zone,
            replace_after: arguments.replace_after,
            move_rate: arguments.move_rate,
        })
    }
}
