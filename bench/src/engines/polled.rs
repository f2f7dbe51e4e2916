//! The `barelog` engine with `--polled`: one thread is both the load and the engine.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use barelog::polled::{Core, Token, Writer};
use barelog::{BackendKind, Error};

use super::session::Session;
use super::store::{Layout, Retention};
use crate::append::{self, Appender};
use crate::data::Noise;
use crate::job::Job;
use crate::measure::Worker;
use crate::usage::DeviceWork;

/// An event loop polls between its other work, so that the device does not idle while a deep
/// pipeline fills.
const BYTES_BETWEEN_POLLS: usize = 256 << 10;

pub(super) struct Polled {
    /// The job's thread holds it while it runs.
    core: Mutex<Core>,
    backend: BackendKind,
    writers: Vec<Writer>,
    retention: Retention,
}

impl Polled {
    pub(super) fn open(job: &Job) -> Result<Self> {
        let jobs = [job];
        let layout = Layout::new(&jobs);
        let mut core = if job.filename.is_transient() {
            Core::create(layout.device()?, layout.options())?
        } else {
            layout.create()?.close()?;
            Core::open(layout.device()?, layout.options())?
        };
        let writer = |name: String| {
            admit(&mut core, |core| core.partition(&name).and_then(|made| core.writer(made)))
        };
        let writers = layout.names(job).map(writer).collect::<Result<_>>()?;
        let info = core.info();
        let retention = Retention::new(job, layout.area(info.wal_size));
        Ok(Self { core: core.into(), backend: info.backend, writers, retention })
    }
}

impl Session for Polled {
    fn workers<'a>(&'a self, job: &'a Job) -> Result<Vec<Worker<'a>>> {
        let (noise, record_bytes) =
            (Noise::of_records(job.bs as usize, job.batch), job.bs as usize);
        Ok(vec![Box::new(move |meter| {
            let core = &mut *self.core.lock().expect("no other thread has panicked with it");
            let (writers, retention) = (&self.writers[..], self.retention);
            let appender =
                RoundRobin { core, writers, next: 0, record_bytes, unpolled: 0, retention };
            append::keep_in_flight(job, appender, noise.payloads(), meter)
        })])
    }

    /// At the end of a ramp the core is out of reach, so a job with one has no counts.
    fn device(&self) -> Option<DeviceWork> {
        Some(DeviceWork::new(self.backend, &self.core.try_lock().ok()?.metrics()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.core.into_inner().expect("a panic has ended the run").close()?)
    }
}

/// Submits again for as long as the core is busy.
#[inline(never)]
pub(crate) fn admit<T>(
    core: &mut Core,
    submit: impl Fn(&mut Core) -> barelog::Result<T>,
) -> Result<T> {
    loop {
        match submit(core) {
            Ok(admitted) => return Ok(admitted),
            Err(Error::Busy(_)) => {}
            Err(error) => return Err(error.into()),
        }
        // The poll itself may have made the room, so it is tried again before any sleep.
        core.poll();
        match submit(core) {
            Err(Error::Busy(_)) if core.is_idle() => {}
            Err(Error::Busy(_)) => core.wait(Duration::from_millis(1)),
            other => return Ok(other?),
        }
    }
}

/// Spreads the appends over the partitions.
struct RoundRobin<'a> {
    core: &'a mut Core,
    writers: &'a [Writer],
    next: usize,
    record_bytes: usize,
    unpolled: usize,
    retention: Retention,
}

impl RoundRobin<'_> {
    #[inline]
    fn trim_after(&mut self, writer: &Writer, offsets: Range<u64>) -> Result<()> {
        let trim = |offset| admit(self.core, |core| core.trim(writer, offset)).map(drop);
        self.retention.trim_after(offsets).map_or(Ok(()), trim)
    }
}

impl Appender for RoundRobin<'_> {
    type Token = Token;

    #[inline(always)]
    fn append(&mut self, payload: &[u8]) -> Result<Token> {
        self.unpolled += payload.len();
        if self.unpolled >= BYTES_BETWEEN_POLLS {
            self.unpolled = 0;
            self.core.poll();
        }
        let writer = &self.writers[self.next];
        self.next = if self.next + 1 == self.writers.len() { 0 } else { self.next + 1 };
        // The usual case stands apart, so that its token stays in registers.
        if payload.len() == self.record_bytes {
            match self.core.append(writer, payload) {
                Ok(token) => {
                    self.trim_after(writer, token.offsets())?;
                    return Ok(token);
                }
                Err(Error::Busy(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let records: Vec<_> = payload.chunks_exact(self.record_bytes).collect();
        let token = admit(self.core, |core| core.append_many(writer, &records))?;
        self.trim_after(writer, token.offsets())?;
        Ok(token)
    }

    #[inline]
    fn is_durable(&mut self, token: &Token) -> Result<bool> {
        Ok(token.outcome().transpose()?.is_some())
    }

    fn wait(&mut self, token: &Token) -> Result<()> {
        self.unpolled = 0;
        Ok(self.core.wait_for(token)?)
    }

    fn wait_until(&mut self, token: &Token, deadline: Instant) -> Result<()> {
        self.unpolled = 0;
        self.core.poll();
        if token.outcome().is_none() {
            self.core.wait(deadline.saturating_duration_since(Instant::now()));
        }
        Ok(())
    }
}
