//! The bytes that a block job writes.

use anyhow::{Context, Result};
use barelog_nvme::{Address, Buffer, Queue};

use super::stamp::{self, Author};
use crate::target::MARK;

pub(super) fn random_buffers(queue: &Queue, length: u64, count: u64) -> Result<Vec<Buffer>> {
    let mut pool = queue.pool((length.next_multiple_of(4096) * count) as usize);
    let make = |_| {
        let mut buffer = pool.take_past_limit(length as usize).context("cannot get buffers")?;
        fastrand::fill(&mut buffer);
        Ok(buffer)
    };
    (0..count).map(make).collect()
}

/// Each write begins with the mark, so the target keeps that wherever it is written.
#[inline]
pub(super) fn label(buffer: &mut [u8], address: Address, author: Option<Author>) {
    buffer[..MARK.len()].copy_from_slice(MARK);
    if let Some(author) = author {
        stamp::put(buffer, address, author);
    }
}
