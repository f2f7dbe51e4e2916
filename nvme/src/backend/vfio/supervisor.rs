//! The thread that owns a controller, and the way to reach it.
//!
//! Admin commands and resets take from milliseconds to a minute, and concern every queue pair.
//! With them on a thread of their own, a pair's poll never blocks, its deadlines hold during a
//! reset, and an idle controller is still watched. The thread has no part in any I/O.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use nix::sys::signal::SigSet;

use super::controller::Controller;
use super::transport::{Kernel, Transport, User};
use crate::OpenError;
use crate::descriptor::without_fork;

/// How often a controller's status and events are looked at.
const TICK: Duration = Duration::from_millis(250);
/// The least time that an admin command gets, however short the timeout of I/O.
pub(super) const LEAST_ADMIN_TIME: Duration = Duration::from_secs(5);

/// Where a controller is, spelled in one way only.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    Pci(String),
    Socket(PathBuf),
}

impl Location {
    /// For messages.
    fn name(&self) -> String {
        match self {
            Self::Pci(address) => address.clone(),
            Self::Socket(path) => format!("{path:?}"),
        }
    }
}

struct Request {
    job: Box<dyn FnOnce(&mut Controller) + Send>,
    /// Dropped when the job is done, and the controller closed if that left it unused.
    _done: Sender<()>,
}

#[derive(Clone)]
pub(super) struct Supervisor(Sender<Request>);

impl Supervisor {
    /// Runs `job` on the controller at `location`, which is brought up first unless this process
    /// has it already.
    pub(super) fn call_at<T: Send + 'static>(
        location: &Location,
        timeout: Duration,
        job: impl FnOnce(&mut Controller) -> Result<T, OpenError> + Clone + Send + 'static,
    ) -> Result<(Self, T), OpenError> {
        type Slot = Arc<Mutex<Option<Supervisor>>>;
        // A forked child inherits the entries and not the threads, hence the process id.
        static KNOWN: Mutex<BTreeMap<(u32, Location), Slot>> = Mutex::new(BTreeMap::new());
        let slot = without_fork(|| {
            let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(known.entry((process::id(), location.clone())).or_default())
        });

        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = slot.as_ref()
            && let Some(result) = running.call(job.clone())
        {
            return Ok((running.clone(), result?));
        }
        let started = slot.insert(Self::start(location, timeout.max(LEAST_ADMIN_TIME))?);
        Ok((started.clone(), started.call(job).unwrap_or_else(|| Err(ended(&location.name())))?))
    }

    fn start(location: &Location, timeout: Duration) -> Result<Self, OpenError> {
        let transport: Arc<dyn Transport> = match location {
            Location::Pci(address) => Arc::new(Kernel::open(address)?),
            Location::Socket(path) => Arc::new(User::open(path, LEAST_ADMIN_TIME)?),
        };
        let controller = Controller::start(location.name(), transport, timeout)?;
        let (sender, requests) = unbounded();
        thread::Builder::new()
            .name("barelog-nvme".into())
            .spawn(move || supervise(controller, requests))
            .map_err(|error| {
                OpenError::system(format!("start the thread of {}", location.name()), error)
            })?;
        Ok(Self(sender))
    }

    /// Has `job` run after all earlier ones. The channel that this returns closes once it has.
    pub(super) fn post(&self, job: impl FnOnce(&mut Controller) + Send + 'static) -> Receiver<()> {
        let (_done, done) = bounded(0);
        // If the thread has ended, the request is dropped, and `done` closes at once.
        let _ = self.0.send(Request { job: Box::new(job), _done });
        done
    }

    /// Runs `job` and waits for it; each of the supervisor's own waits has a deadline. Returns
    /// `None` if the controller was closed first.
    pub(super) fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Controller) -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, result) = bounded(1);
        let _ = self.post(move |controller| drop(sender.send(job(controller)))).recv();
        result.try_recv().ok()
    }
}

pub(super) fn ended(name: &str) -> OpenError {
    OpenError::unsupported(format!("the controller {name} was closed meanwhile"), "open it again")
}

fn supervise(mut controller: Controller, requests: Receiver<Request>) {
    // The host's signals are for the host's threads.
    let _ = SigSet::all().thread_block();
    let mut next_tick = Instant::now() + TICK;
    let last = loop {
        // A stream of requests must not keep the controller from being watched.
        if Instant::now() >= next_tick {
            controller.tick();
            next_tick = Instant::now() + TICK;
        }
        match requests.recv_deadline(next_tick) {
            Ok(Request { job, _done }) => {
                job(&mut controller);
                if controller.is_unused() {
                    break Some(_done);
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break None,
        }
    };
    controller.shut_down();
    // Only now may the next open learn that it must bring the controller up itself.
    drop((requests, last));
}
