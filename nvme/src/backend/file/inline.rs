//! The back end for a file in memory: system calls on the thread that polls.
//!
//! Such a call waits for no device, so passing it to another thread would only add to its cost.

use std::sync::Arc;
use std::time::Duration;

use super::calls::DeviceFile;
use crate::interface::{Backend, Finished, Transfer};
use crate::{Action, Wakeup};

pub(super) struct Inline {
    file: Arc<DeviceFile>,
    done: Vec<Finished>,
}

impl Inline {
    pub(super) fn new(file: &Arc<DeviceFile>, depth: usize) -> Self {
        Self { file: Arc::clone(file), done: Vec::with_capacity(depth) }
    }
}

impl Backend for Inline {
    unsafe fn submit(&mut self, mut transfer: Transfer) {
        // There is no medium to reach, and the plain call is cheaper.
        if transfer.action == Action::DurableWrite {
            transfer.action = Action::Write;
        }
        // SAFETY: the caller keeps the memory at least until `poll` reports the end.
        let result = unsafe { self.file.perform(&transfer) };
        self.done.push(Finished { id: transfer.id, result });
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        if self.done.is_empty() && !timeout.is_zero() {
            wakeup.sleep(timeout);
        }
        finished.append(&mut self.done);
    }

    /// Memory is touched only during `submit`.
    fn close(&mut self, _: bool) -> bool {
        true
    }
}
