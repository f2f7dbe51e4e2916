//! What the groups of a node share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::room::Room;
use super::throttle::Throttle;
use crate::budget::Budget;
use crate::disk::DiskStatus;
use crate::ids::{GroupId, NodeId};
use crate::peer::Peers;
use crate::placement::Placement;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::sync::lock;
use crate::values::Values;

pub(crate) struct Context {
    pub(crate) peers: Arc<Peers>,
    pub(crate) disk: DiskStatus,
    /// The newest roster that the node knows of.
    pub(crate) roster: watch::Receiver<Roster>,
    pub(crate) values: Values,
    pub(crate) budget: Arc<Budget>,
    /// Cancelled when the server is about to stop, so that no read waits for records.
    pub(crate) draining: CancellationToken,
    /// The operator has said that the stores are old copies of themselves.
    has_old_stores: bool,
    /// No such copy can have this group or a later one.
    pub(crate) first_new_group: OnceLock<GroupId>,
    election_timeout: Duration,

    /// A permit for each group that may run.
    pub(crate) running: Arc<Semaphore>,
    /// Notified when those run short.
    pub(crate) crowded: Notify,
    /// How many entries with records have been appended to any log.
    pub(super) appended: AtomicU64,
    /// Set by each entry and vote, until the node has stored a generation after it.
    pub(crate) has_promised: AtomicBool,
    /// Set when a log has dropped entries, whose space comes back with a checkpoint.
    pub(crate) has_purged: AtomicBool,
    /// Damage that nothing short of a new store mends.
    pub(crate) beyond_repair: OnceLock<String>,
    pub(crate) room: Room,
    pub(super) throttle: Throttle,
    everywhere: Mutex<Arc<Placement>>,
    catch_ups: Mutex<HashMap<NodeId, Arc<tokio::sync::Mutex<()>>>>,
}

impl Context {
    pub(crate) fn new(
        settings: &Settings,
        peers: &Arc<Peers>,
        disk: DiskStatus,
        roster: &watch::Receiver<Roster>,
        values: &Values,
        draining: &CancellationToken,
    ) -> Self {
        Self {
            peers: Arc::clone(peers),
            disk,
            roster: roster.clone(),
            values: values.clone(),
            budget: Arc::clone(&settings.budget),
            draining: draining.clone(),
            has_old_stores: settings.has_old_stores,
            first_new_group: OnceLock::new(),
            election_timeout: settings.election_timeout,
            running: Arc::new(Semaphore::new(settings.budget.groups)),
            crowded: Notify::new(),
            appended: AtomicU64::new(0),
            has_promised: AtomicBool::new(false),
            has_purged: AtomicBool::new(false),
            beyond_repair: OnceLock::new(),
            room: Room::default(),
            throttle: Throttle::new(settings.move_rate),
            everywhere: Mutex::new(Arc::new(Placement::everywhere(&roster.borrow()))),
            catch_ups: Mutex::default(),
        }
    }

    pub(super) fn may_have_old_copies(&self, group: GroupId) -> bool {
        self.has_old_stores && self.first_new_group.get().is_none_or(|&first| group < first)
    }

    /// How long a vote may take, with today's round trips.
    pub(crate) fn election_timeout(&self) -> Duration {
        self.election_timeout + 2 * self.peers.round_trip()
    }

    /// The placement of the groups that follow the roster.
    pub(crate) fn everywhere(&self) -> Arc<Placement> {
        let (roster, mut known) = (self.roster.borrow(), lock(&self.everywhere));
        if known.version != roster.version {
            *known = Arc::new(Placement::everywhere(&roster));
        }
        Arc::clone(&known)
    }

    /// Whoever holds this may send old entries to the node, so one group does at a time.
    pub(super) fn catch_up_of(&self, node: NodeId) -> Arc<tokio::sync::Mutex<()>> {
        Arc::clone(lock(&self.catch_ups).entry(node).or_default())
    }
}
