//! Carries simulated transfers out, step by step and in a seeded order.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use fastrand::Rng;

use super::clock::SimClock;
use super::medium::Medium;
use super::{Config, Fault, Request};
use crate::queue::{Cache, Device};
use crate::{Action, Clock, Extent, Status};

const FAILED: Result<(), Status> = Err(Status::Os(libc::EIO));
/// The simulated time that one poll takes.
const TICK: Duration = Duration::from_micros(10);

/// Names one queue's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ConnectionId {
    number: u64,
    /// It is a reader's in another process, which holds no lock and outlives a kill.
    pub(super) is_beside: bool,
}

enum Stage {
    Submitted,
    /// A durable write that is in the cache, and has its flush to come.
    Cached,
    Done(Result<(), Status>),
}

pub(super) struct Job {
    connection: ConnectionId,
    pub(super) id: u16,
    index: u64,
    action: Action,
    extent: Extent,
    /// What a write carries, or what a read has found.
    pub(super) data: Vec<u8>,
    fault: Option<Fault>,
    stage: Stage,
    /// Its next step comes no sooner.
    due: Duration,
}

type Choose = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

pub(super) struct Controller {
    pub(super) config: Config,
    pub(super) medium: Medium,
    pub(super) cache: Cache,
    /// What the open queues share, while there are any.
    pub(super) device: Weak<Device>,
    pub(super) unlinked: bool,
    pub(super) choose: Choose,
    /// By id, the highest number that each pin covers.
    pub(super) pins: BTreeMap<u64, u64>,
    pub(super) meanwhile: Option<Box<dyn FnMut() + Send>>,
    clock: Arc<SimClock>,
    random: Rng,
    jobs: Vec<Job>,
    requests: u64,
    connections: Vec<ConnectionId>,
    connected_ever: u64,
}

/// A controller, as the disk's handles and its queues share it.
#[derive(Clone)]
pub(super) struct SharedController(Arc<Mutex<Controller>>);

impl SharedController {
    pub(super) fn new(controller: Controller) -> Self {
        Self(Arc::new(Mutex::new(controller)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Controller> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Controller {
    pub(super) fn new(config: Config, clock: Arc<SimClock>) -> Self {
        Self {
            medium: Medium::new(config.size, config.sector_size),
            cache: Cache::default(),
            device: Weak::new(),
            unlinked: false,
            choose: Box::new(|_| None),
            pins: BTreeMap::new(),
            meanwhile: None,
            clock,
            random: Rng::with_seed(config.seed),
            jobs: Vec::new(),
            requests: 0,
            connections: Vec::new(),
            connected_ever: 0,
            config,
        }
    }

    pub(super) fn connect(&mut self, is_beside: bool) -> ConnectionId {
        self.connected_ever += 1;
        let connection = ConnectionId { number: self.connected_ever, is_beside };
        self.connections.push(connection);
        connection
    }

    pub(super) fn disconnect(&mut self, connection: ConnectionId) {
        self.connections.retain(|&other| other != connection);
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connections.iter().any(|connection| !connection.is_beside)
    }

    pub(super) fn serves(&self, connection: ConnectionId) -> bool {
        self.connections.contains(&connection)
    }

    /// Lets the transfers of closed queues land if their time has come, and says whether anybody
    /// still has the disk.
    pub(super) fn is_locked(&mut self) -> bool {
        if !self.is_connected() {
            let now = self.clock.elapsed();
            for mut job in mem::take(&mut self.jobs) {
                while job.due <= now && !matches!(job.stage, Stage::Done(_)) {
                    self.step(&mut job);
                }
                if job.due > now || job.connection.is_beside {
                    self.jobs.push(job);
                } else {
                    self.medium.mark_completed(job.index, self.requests);
                }
            }
        }
        self.is_connected() || self.jobs.iter().any(|job| !job.connection.is_beside)
    }

    pub(super) fn submit(
        &mut self,
        connection: ConnectionId,
        id: u16,
        (action, extent): (Action, Extent),
        data: &[u8],
    ) {
        if !self.serves(connection) {
            return;
        }
        let index = self.requests;
        self.requests += 1;
        let request = Request { index, action, extent, data };
        let fault = if connection.is_beside { None } else { (self.choose)(&request) };
        let due = match fault {
            Some(Fault::Stall(time)) => self.clock.elapsed() + time,
            _ => Duration::ZERO,
        };
        // To the medium these are plain writes: of zeros, and of bytes that nobody may rely on.
        let (action, data) = match action {
            Action::WriteZeroes => (Action::Write, vec![0; extent.length as usize]),
            Action::Deallocate => (Action::Write, vec![self.random.u8(..); extent.length as usize]),
            _ => (action, data.to_vec()),
        };
        let stage = Stage::Submitted;
        self.jobs.push(Job { connection, id, index, action, extent, data, fault, stage, due });
        match fault {
            Some(Fault::Reset) => self.reset(),
            Some(Fault::CutPower) => self.cut_power(),
            Some(Fault::Kill) => self.kill(),
            _ => {}
        }
    }

    /// Moves transfers on, and hands `complete` those of `connection` that have ended. If it is
    /// `timeout` or less until one can, and none has, that much time passes.
    pub(super) fn poll(
        &mut self,
        connection: ConnectionId,
        timeout: Duration,
        mut complete: impl FnMut(&Job, Result<(), Status>),
    ) {
        self.clock.advance(TICK);
        let now = self.clock.elapsed();
        let mut jobs = mem::take(&mut self.jobs);
        if self.config.reorders {
            self.random.shuffle(&mut jobs);
        }
        let own = jobs.iter().filter(|job| job.connection == connection);
        let idle = own.map(|job| job.due.saturating_sub(now)).min().unwrap_or(timeout);
        jobs.retain_mut(|job| {
            while job.due <= now && (!self.config.reorders || self.random.bool()) {
                match job.stage {
                    Stage::Done(_) if job.connection != connection => break,
                    Stage::Done(result) => {
                        self.medium.mark_completed(job.index, self.requests);
                        complete(job, result);
                        return false;
                    }
                    _ => self.step(job),
                }
            }
            true
        });
        self.jobs = jobs;
        self.clock.advance(idle.min(timeout));
    }

    fn step(&mut self, job: &mut Job) {
        let emulated_fua = self.config.volatile_cache && !self.config.native_fua;
        let result = match (&job.stage, job.fault) {
            (Stage::Done(_), _) => return,
            (Stage::Cached, _) => {
                self.medium.flush(job.index, Some(job.index));
                Ok(())
            }
            (_, None | Some(Fault::Stall(_) | Fault::CompleteLate(_) | Fault::Kill)) => {
                if job.action == Action::DurableWrite && emulated_fua {
                    self.medium.write_to_cache(job.index, job.extent.start, job.data.clone());
                    job.stage = Stage::Cached;
                    return;
                }
                self.perform(job)
            }
            (_, Some(fault)) => self.misbehave(job, fault),
        };
        if let Some(Fault::CompleteLate(time)) = job.fault {
            job.due = self.clock.elapsed() + time;
        }
        job.stage = Stage::Done(result);
    }

    fn perform(&mut self, job: &mut Job) -> Result<(), Status> {
        match job.action {
            // A reader beside the writer may not know yet that the file has shrunk.
            Action::Read if job.extent.end().0 > self.medium.size() => {
                return Err(Status::OutOfRange);
            }
            Action::Read => job.data = self.medium.read(job.extent),
            Action::Write if self.config.volatile_cache => {
                self.medium.write_to_cache(job.index, job.extent.start, mem::take(&mut job.data));
            }
            Action::Write | Action::DurableWrite | Action::WriteZeroes | Action::Deallocate => {
                self.medium.write_through(job.extent.start, &job.data);
            }
            Action::Flush => self.medium.flush(job.index, None),
            Action::Grow if Some(job.extent.end().0) > self.config.grows_to => {
                return Err(Status::Os(libc::ENOSPC));
            }
            Action::Shrink => self.medium.shrink(job.extent.start.0),
            Action::Grow => {
                self.medium.grow(job.extent.end().0);
                if !self.config.volatile_cache {
                    self.medium.flush(job.index, None);
                }
            }
        }
        Ok(())
    }

    fn misbehave(&mut self, job: &mut Job, fault: Fault) -> Result<(), Status> {
        let (write, sync) = (job.action.is_write(), job.action.syncs());
        match fault {
            Fault::FailAfter => self.perform(job)?,
            Fault::Tear if write => {
                self.medium.tear(job.extent.start, &job.data, &[], &mut self.random)
            }
            Fault::Lose if write => return Ok(()),
            Fault::Misdirect(address) if write => {
                job.extent.start = address;
                return self.perform(job);
            }
            Fault::DropCache | Fault::ForgetCache if sync => {
                if write && self.config.volatile_cache {
                    self.medium.write_to_cache(job.index, job.extent.start, job.data.clone());
                }
                match fault {
                    Fault::DropCache => self.medium.drop_cache(&mut self.random),
                    _ => self.medium.forget_cache(),
                }
            }
            _ => {}
        }
        FAILED
    }

    /// Puts the writes in flight into the cache, where their fate is that of all that it holds.
    fn interrupt(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| !job.connection.is_beside) {
            if job.action.is_write() && matches!(job.stage, Stage::Submitted) {
                self.medium.write_to_cache(job.index, job.extent.start, mem::take(&mut job.data));
            }
            (job.stage, job.due) = (Stage::Done(Err(Status::Reset)), Duration::ZERO);
        }
    }

    fn reset(&mut self) {
        self.interrupt();
        self.medium.drop_cache(&mut self.random);
        self.cache.lose();
    }

    pub(super) fn cut_power(&mut self) {
        self.interrupt();
        self.medium.cut_power(&mut self.random);
        self.jobs.clear();
        self.connections.clear();
        self.end_process();
    }

    pub(super) fn kill(&mut self) {
        let killed: Vec<_> = self.jobs.extract_if(.., |job| !job.connection.is_beside).collect();
        for mut job in killed {
            if self.random.bool() {
                self.step(&mut job);
            }
            self.medium.mark_completed(job.index, self.requests);
        }
        self.end_process();
    }

    fn end_process(&mut self) {
        self.connections.retain(|connection| connection.is_beside);
        self.cache = Cache::default();
        self.device = Weak::new();
    }
}
