//! The `barelog` engine with `--polled`: one thread is both the load and the engine.

use std::time::Duration;

use anyhow::Result;
use barelog::Error;
use barelog::polled::{Core, Token, Writer};

use super::store::{self, Retention};
use super::{DeviceWork, Outcome};
use crate::append::{self, Appender};
use crate::job::Job;
use crate::target::{Filename, PARTITION_PREFIX};

/// An event loop polls between its other work, so that the device does not idle while a deep
/// pipeline fills.
const BYTES_BETWEEN_POLLS: usize = 256 << 10;

pub(super) fn append(job: &Job) -> Result<Outcome> {
    let mut core = if job.filename == Filename::Null {
        Core::create(store::device(job)?, store::options(job))?
    } else {
        store::create(job)?.close()?;
        Core::open(store::device(job)?, store::options(job))?
    };
    let writer = |number| {
        let name = format!("{PARTITION_PREFIX}{number}");
        admit(&mut core, |core| core.partition(&name).and_then(|made| core.writer(made)))
    };
    let writers = (0..job.partitions).map(writer).collect::<Result<_>>()?;
    let (info, before) = (core.info(), core.metrics());
    let retention = Retention::new(job, job.size() - info.wal_size);
    let record_bytes = job.bs as usize;
    let dealer = Dealer { core: &mut core, writers, next: 0, record_bytes, unpolled: 0, retention };
    let measurement = append::run(job, vec![dealer])?;
    let device = DeviceWork::between(info.backend, &before, &core.metrics());
    core.close()?;
    Ok(Outcome { measurement, device: Some(device) })
}

#[inline]
fn admit<T>(core: &mut Core, submit: impl Fn(&mut Core) -> barelog::Result<T>) -> Result<T> {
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

/// Deals the appends over the partitions.
struct Dealer<'a> {
    core: &'a mut Core,
    writers: Vec<Writer>,
    next: usize,
    record_bytes: usize,
    unpolled: usize,
    retention: Retention,
}

impl Appender for Dealer<'_> {
    type Token = Token;

    #[inline]
    fn append(&mut self, payload: &[u8]) -> Result<Token> {
        let writer = &self.writers[self.next];
        self.next = if self.next + 1 == self.writers.len() { 0 } else { self.next + 1 };
        let token = if payload.len() == self.record_bytes {
            admit(self.core, |core| core.append(writer, payload))?
        } else {
            let records: Vec<_> = payload.chunks_exact(self.record_bytes).collect();
            admit(self.core, |core| core.append_many(writer, &records))?
        };
        if let Some(offset) = self.retention.trim_after(token.offsets()) {
            let _token = admit(self.core, |core| core.trim(writer, offset))?;
        }
        self.unpolled += payload.len();
        if self.unpolled >= BYTES_BETWEEN_POLLS {
            self.unpolled = 0;
            self.core.poll();
        }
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
}
