//! The back end of one queue on a simulated disk.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, ptr, slice};

use memmap2::{MmapOptions, MmapRaw};

use super::controller::{ConnectionId, SharedController};
use crate::interface::{Backend, Blocking, Finished, Transfer};
use crate::memory::{Mapping, Memory};
use crate::{Action, Status, Wakeup};

pub(super) struct Connection {
    disk: SharedController,
    id: ConnectionId,
    /// By id, the transfers in flight.
    transfers: Vec<Option<Transfer>>,
}

impl Connection {
    pub(super) fn new(disk: SharedController, id: ConnectionId, depth: usize) -> Self {
        Self { disk, id, transfers: vec![None; depth] }
    }

    fn let_others_run(&self) {
        let meanwhile = self.disk.lock().meanwhile.take();
        if let Some(mut meanwhile) = meanwhile {
            meanwhile();
            self.disk.lock().meanwhile.get_or_insert(meanwhile);
        }
    }

    fn reap(&mut self, finished: &mut Vec<Finished>, timeout: Duration) {
        let mut controller = self.disk.lock();
        if !controller.serves(self.id) {
            let lost = self.transfers.iter_mut().filter_map(Option::take);
            finished
                .extend(lost.map(|lost| Finished { id: lost.id, result: Err(Status::Removed) }));
        }
        let timeout = if finished.is_empty() { timeout } else { Duration::ZERO };
        controller.poll(self.id, timeout, |job, result| {
            let Some(transfer) = self.transfers[usize::from(job.id)].take() else { return };
            if transfer.action == Action::Read {
                let length = job.data.len().min(transfer.extent.length as usize);
                // SAFETY: the read's memory is at least this long, and is ours until its end is
                // reported below.
                unsafe { ptr::copy_nonoverlapping(job.data.as_ptr(), transfer.data, length) };
            }
            finished.push(Finished { id: job.id, result });
        });
    }
}

impl Backend for Connection {
    unsafe fn submit(&mut self, transfer: Transfer) {
        let Transfer { id, action, extent, data, .. } = transfer;
        if self.id.is_beside {
            self.let_others_run();
        }
        let mut bytes: &[u8] = &[];
        if action.is_write() {
            // SAFETY: the caller vouches for a write's memory, and nobody changes it.
            bytes = unsafe { slice::from_raw_parts(data, extent.length as usize) };
        }
        self.transfers[usize::from(id)] = Some(transfer);
        self.disk.lock().submit(self.id, id, (action, extent), bytes);
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, _: &Wakeup) {
        if self.id.is_beside && !timeout.is_zero() {
            self.let_others_run();
        }
        self.reap(finished, timeout);
    }

    /// The disk has its own copy of each write, and only `poll` touches a read's memory.
    fn close(&mut self, _: bool) -> bool {
        self.disk.lock().disconnect(self.id);
        true
    }
}

/// Blocking calls beside a connection. Each is a connection of its own while it lasts.
pub(super) struct Calls(pub(super) SharedController, pub(super) ConnectionId);

impl Blocking for Calls {
    unsafe fn call(&self, transfer: &Transfer) -> Result<(), Status> {
        let Self(disk, beside) = self;
        let id = Some(disk.lock())
            .filter(|controller| controller.serves(*beside))
            .ok_or(Status::Removed)?
            .connect(beside.is_beside);
        let mut own = Connection::new(disk.clone(), id, 1);
        // SAFETY: the caller vouches for the memory during this call, which outlasts the transfer.
        unsafe { own.submit(Transfer { id: 0, ..*transfer }) };
        let mut finished = Vec::new();
        while finished.is_empty() {
            own.reap(&mut finished, Duration::from_secs(1));
        }
        own.close(true);
        finished[0].result
    }
}

/// Hands the mappings of closed queues out again. A simulation opens its disk thousands of times,
/// and buffers that hold old data catch more bugs than zeroed ones.
#[derive(Default)]
pub(super) struct RecycledMemory(Mutex<Vec<Arc<MmapRaw>>>);

impl Memory for RecycledMemory {
    fn map(&self, length: usize) -> io::Result<Mapping> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let unused =
            |bytes: &mut Arc<MmapRaw>| bytes.len() == length && Arc::get_mut(bytes).is_some();
        let bytes = match known.iter_mut().position(unused) {
            Some(index) => Arc::clone(&known[index]),
            None => {
                let bytes = Arc::new(MmapRaw::from(MmapOptions::new().len(length).map_anon()?));
                known.push(Arc::clone(&bytes));
                bytes
            }
        };
        Ok(Mapping { registration: None, bytes, skip: 0, length })
    }
}
