//! Mends what a scrub of the store finds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use barelog::{Damage, Part, Store};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::groups::Groups;
use crate::counters::COUNTERS;
use crate::group::{Context, GroupLog};

/// In bytes a second, for a scrub that an operator waits for.
const FAST: u64 = 1 << 30;
const POLL_EVERY: Duration = Duration::from_secs(1);
/// A peer may be mending the same group, or electing its primary.
const TRIES: u32 = 5;
const RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Scrubber {
    store: Store,
    groups: Arc<Groups>,
    context: Arc<Context>,
    /// When the last scrub began whose findings have been seen to.
    handled: Mutex<Option<std::time::SystemTime>>,
    unmended: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// The bytes of the entries that were intact.
    pub(crate) bytes: u64,
    pub(crate) mended: Vec<Finding>,
    pub(crate) unmended: Vec<Finding>,
}

pub(crate) struct Finding {
    pub(crate) damage: Damage,
    /// The partition whose log it is in.
    pub(crate) partition: Option<String>,
    /// Why it is not mended.
    pub(crate) cause: Option<String>,
}

impl Scrubber {
    pub(super) fn new(store: &Store, groups: &Arc<Groups>, context: &Arc<Context>) -> Self {
        let (groups, context) = (Arc::clone(groups), Arc::clone(context));
        Self {
            store: store.clone(),
            groups,
            context,
            handled: Mutex::default(),
            unmended: AtomicUsize::new(0),
        }
    }

    /// Follows the scrubs that the store makes by itself.
    pub(super) async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            sleep(POLL_EVERY).await;
            let mut handled = self.handled.lock().await;
            if let Some(scrub) =
                self.store.last_scrub()?.filter(|scrub| Some(scrub.began) != *handled)
            {
                *handled = Some(scrub.began);
                self.mend(scrub.damage, &mut Findings::default()).await;
            }
        }
    }

    /// Scrubs now, and mends what that finds.
    pub(crate) async fn scrub(&self) -> barelog::Result<Findings> {
        let (mut handled, mut findings) = (self.handled.lock().await, Findings::default());
        loop {
            // It moves all records out of the WAL, to where they can be mended.
            self.store.checkpoint()?.await?;
            let scrub = self.store.scrub_at_async(FAST).await?;
            (*handled, findings.bytes) = (Some(scrub.began), scrub.bytes);
            let before = findings.mended.len();
            self.mend(scrub.damage, &mut findings).await;
            if scrub.unlisted_damage == 0 || findings.mended.len() == before {
                return Ok(findings);
            }
        }
    }

    /// How much damage the last scrub has left.
    pub(crate) fn unmended(&self) -> usize {
        self.unmended.load(Ordering::Relaxed)
    }

    async fn mend(&self, damage: Vec<Damage>, findings: &mut Findings) {
        findings.unmended = damage
            .into_iter()
            .map(|damage| Finding { damage, partition: None, cause: None })
            .collect();
        for attempt in 0..TRIES {
            if attempt > 0 && !findings.unmended.is_empty() {
                sleep(RETRY).await;
            }
            for finding in &mut findings.unmended {
                finding.cause = self.mend_one(finding).await.err();
            }
            findings
                .mended
                .extend(findings.unmended.extract_if(.., |finding| finding.cause.is_none()));
        }
        for Finding { damage, cause, .. } in &findings.unmended {
            tracing::error!(
                "a scrub has found damage in the {} at bytes {:?}: {}",
                damage.part,
                damage.bytes,
                cause.as_deref().unwrap_or_default()
            );
        }
        self.unmended.store(findings.unmended.len(), Ordering::Relaxed);
        COUNTERS.scrubs.inc();
    }

    async fn mend_one(
        &self,
        Finding { damage, partition, .. }: &mut Finding,
    ) -> Result<(), String> {
        match (damage.part, &damage.records) {
            // A checkpoint writes a lost copy again, and all of these from memory.
            (part, _)
                if damage.redundant
                    || matches!(part, Part::Wal | Part::Catalog | Part::Superblock) =>
            {
                let checkpoint = async { self.store.checkpoint()?.await };
                checkpoint.await.map_err(|error| error.to_string())
            }
            (Part::Records, Some((log, indexes))) => {
                // Without its group, the damage has gone with a deleted partition or a moved replica.
                let Some(group) = GroupLog::id_of(log)
                    .and_then(|(id, incarnation)| self.groups.replica(id, incarnation))
                else {
                    return Ok(());
                };
                *partition = Some(group.name().into()).filter(|name: &String| !name.is_empty());
                group.mend(indexes.clone()).await
            }
            (part, _) => {
                self.context
                    .beyond_repair
                    .get_or_init(|| format!("the store has damage in the {part}"));
                Err("only a new store mends this; the node rebuilds itself once all its peers can serve".into())
            }
        }
    }
}
