//! Databend's raft-log. `flush(true, callback)` has its own thread write, `fdatasync` and call back.
//!
//! By default that thread waits 1 ms for more flushes to merge, which would limit a waiting writer
//! to 1,000 appends a second. Here it does not wait, and threads share a flush by group commit.
//! It has no partitions.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use raft_log::api::raft_log_writer::RaftLogWriter;
use raft_log::codeq::{Decode, Encode};
use raft_log::{Callback, Config, Types};

use super::log::{Batch, Log, Pending, SEGMENT, Settings};
use crate::engines::group_commit::GroupCommit;

type Inner = raft_log::RaftLog<Records>;

pub(super) struct RaftLog(GroupCommit<Inner>);

impl RaftLog {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        let mut config =
            Config::new(settings.folder.to_str().context("raft-log needs a path in UTF-8")?);
        config.wal.chunk_max_size = Some(SEGMENT as usize);
        config.wal.flush_batch_wait = Some(Duration::ZERO);
        Ok(Self(GroupCommit::new(Inner::open(config.into())?)))
    }
}

fn length(log: &Inner) -> u64 {
    Records::next_log_index(log.log_state().last())
}

fn add(log: &mut Inner, batch: &Batch) -> io::Result<()> {
    let payloads = batch.records().map(|(_, record)| Payload(record.into()));
    log.append((length(log)..).zip(payloads)).map(drop)
}

fn flush(log: &mut Inner) -> io::Result<Pending> {
    let pending = Pending::default();
    log.flush(true, Some(Reply(pending.clone())))?;
    Ok(pending)
}

impl Log for RaftLog {
    fn append(&self, batch: &Batch) -> Result<()> {
        let (group, added) = self.0.join(|log| add(log, batch));
        added?;
        self.0.wait(group, |log| {
            let flushed = flush(log);
            || flushed?.wait()
        })
    }

    fn submit(&self, batch: &Batch) -> Result<Option<Pending>> {
        let (_, flushed) = self.0.join(|log| add(log, batch).and_then(|()| flush(log)));
        Ok(Some(flushed?))
    }

    fn recovered(&self) -> Result<u64> {
        Ok(self.0.join(|log| length(log)).1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Records;

impl Types for Records {
    type LogId = u64;
    type LogPayload = Payload;
    type Vote = u64;
    type Callback = Reply;
    type UserData = u64;

    fn log_index(&index: &u64) -> u64 {
        index
    }

    fn payload_size(payload: &Payload) -> u64 {
        payload.0.len() as u64
    }
}

/// Shared, because raft-log clones each payload into its cache.
#[derive(Clone, Debug)]
struct Payload(Arc<[u8]>);

impl Encode for Payload {
    fn encode<W: Write>(&self, mut writer: W) -> io::Result<usize> {
        let prefix = (self.0.len() as u32).encode(&mut writer)?;
        writer.write_all(&self.0)?;
        Ok(prefix + self.0.len())
    }
}

impl Decode for Payload {
    fn decode<R: Read>(mut reader: R) -> io::Result<Self> {
        let mut bytes = vec![0; u32::decode(&mut reader)? as usize];
        reader.read_exact(&mut bytes)?;
        Ok(Self(bytes.into()))
    }
}

struct Reply(Pending);

impl Callback for Reply {
    fn send(self, outcome: io::Result<()>) {
        self.0.0.get_or_init(|| outcome);
    }
}

impl Drop for Reply {
    /// A flush thread that has failed drops the callbacks that are still in its queue.
    fn drop(&mut self) {
        self.0.0.get_or_init(|| Err(io::Error::other("raft-log's thread has stopped")));
    }
}
