//! Notices when the node's disk stops answering. Such a node takes no part in any group.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use barelog::Store;

/// Judges whether the disk has stalled.
pub(crate) struct DiskMonitor {
    store: Store,
    stall_timeout: Duration,
    status: DiskStatus,
}

/// A handle on the monitor's last finding.
#[derive(Clone)]
pub(crate) struct DiskStatus(Arc<AtomicBool>);

impl DiskMonitor {
    pub(crate) fn new(store: Store, stall_timeout: Duration) -> Self {
        Self { store, stall_timeout, status: DiskStatus(Arc::default()) }
    }

    pub(crate) fn status(&self) -> DiskStatus {
        self.status.clone()
    }

    /// Looks at the oldest transfer, and fails if the store has. A node that `is_alone` never counts
    /// as stalled, since no other node could take its place.
    pub(crate) fn check(&self, is_alone: bool) -> barelog::Result<()> {
        let waited = self.store.metrics()?.oldest_pending_io.unwrap_or_default();
        let stalled = waited > self.stall_timeout && !is_alone;
        match (self.status.0.swap(stalled, Ordering::Relaxed), stalled) {
            (false, true) => {
                tracing::warn!("the disk has not answered for {waited:.1?}; this node steps down");
            }
            (true, false) => tracing::info!("the disk answers again"),
            _ => {}
        }
        Ok(())
    }
}

impl DiskStatus {
    pub(crate) fn is_stalled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
