//! The `sync` back end: blocking system calls on a few threads.
//!
//! With the calls on threads of their own, polling never blocks and deadlines hold.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{Sender, bounded};
use crossbeam::queue::ArrayQueue;
use nix::sys::signal::SigSet;

use super::calls::DeviceFile;
use crate::interface::{Backend, Finished, Transfer};
use crate::{Status, Wakeup};

const THREADS: usize = 4;

pub(super) struct Workers {
    /// Dropping it ends the threads.
    work: Option<Sender<Transfer>>,
    done: Arc<ArrayQueue<Finished>>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub(super) fn new(file: &Arc<DeviceFile>, depth: usize, wakeup: &Wakeup) -> io::Result<Self> {
        let (work, transfers) = bounded::<Transfer>(depth);
        let done = Arc::new(ArrayQueue::new(depth));
        let spawn = |_| {
            let (file, done) = (Arc::clone(file), Arc::clone(&done));
            let (transfers, wakeup) = (transfers.clone(), wakeup.clone());
            thread::Builder::new().name("barelog-io".into()).spawn(move || {
                // The host's signals are for the host's threads.
                let _ = SigSet::all().thread_block();
                for transfer in transfers {
                    // SAFETY: the caller of `submit` keeps the memory until the end is reported,
                    // which happens below.
                    let result = unsafe { file.perform(&transfer) };
                    // At most `depth` transfers are in flight, so nothing is displaced.
                    done.force_push(Finished { id: transfer.id, result });
                    wakeup.wake();
                }
            })
        };
        let threads = (0..THREADS.min(depth)).map(spawn).collect::<io::Result<_>>()?;
        Ok(Self { work: Some(work), done, threads })
    }
}

impl Backend for Workers {
    unsafe fn submit(&mut self, transfer: Transfer) {
        if self.work.as_ref().is_none_or(|work| work.send(transfer).is_err()) {
            self.done.force_push(Finished { id: transfer.id, result: Err(Status::Removed) });
        }
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        if self.done.is_empty() && !timeout.is_zero() {
            wakeup.sleep(timeout);
        }
        finished.extend(std::iter::from_fn(|| self.done.pop()));
    }

    /// A thread that is stuck in a call keeps the file, and with it the lock.
    fn close(&mut self, idle: bool) -> bool {
        self.work = None;
        idle && self.threads.drain(..).all(|thread| thread.join().is_ok())
    }
}
