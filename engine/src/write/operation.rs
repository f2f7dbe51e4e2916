//! What a caller asks for.

use std::io::IoSlice;
use std::ops::Range;

use barelog_nvme::Buffer;
use barelog_segments::{
    Body, Codec, Format, Offset, Timestamp, copy, encoded_length, put_parts, put_record,
};

use crate::change::{Change, check_offset};
use crate::handle::Writer;
use crate::limits::{MAX_PAYLOAD, MAX_RECORDS};
use crate::partition::{Partition, Partitions};
use crate::{Error, Result};

/// Records that can write themselves out, without a copy in between.
pub(crate) trait Encode {
    fn encode(&self, target: &mut [u8]);
}

impl<R: AsRef<[u8]>> Encode for &[R] {
    fn encode(&self, target: &mut [u8]) {
        self.iter()
            .fold(0, |filled, record| filled + put_record(&mut target[filled..], record.as_ref()));
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Records(&'a dyn Encode),
    Encoded(&'a [u8]),
    /// Of one record.
    Parts(&'a [IoSlice<'a>]),
}

/// One partition's share of a batch.
pub(crate) struct Share<'a> {
    pub(crate) count: usize,
    pub(crate) payload: usize,
    pub(crate) encoded: usize,
    pub(crate) source: Source<'a>,
    /// Its time, if that is not to be the present.
    pub(crate) timestamp: Option<Timestamp>,
    /// Its body, if that is filled. Admission takes it only when it succeeds.
    pub(crate) body: Option<Body>,
}

impl<'a> Share<'a> {
    pub(crate) fn of<R: AsRef<[u8]>>(records: &'a &[R]) -> Self {
        let lengths = records.iter().map(|record| record.as_ref().len());
        let (payload, encoded) = lengths.fold((0_usize, 0_usize), |(payload, encoded), length| {
            (payload.saturating_add(length), encoded.saturating_add(encoded_length(length)))
        });
        Self::new(records.len(), payload, encoded, Source::Records(records))
    }

    pub(crate) fn of_parts(parts: &'a [IoSlice<'a>]) -> Self {
        let payload = parts.iter().map(|part| part.len()).fold(0, usize::saturating_add);
        Self::new(1, payload, encoded_length(payload.min(MAX_PAYLOAD)), Source::Parts(parts))
    }

    pub(crate) fn new(count: usize, payload: usize, encoded: usize, source: Source<'a>) -> Self {
        Self { count, payload, encoded, source, timestamp: None, body: None }
    }

    /// Checks what a share, or all shares of a batch together, may hold.
    pub(crate) fn check_totals(count: usize, payload: usize) -> Result<()> {
        let what = if count == 1 { "the record, in bytes," } else { "the batch, in bytes," };
        Error::check_size(what, payload, MAX_PAYLOAD)?;
        Error::check_size("the batch, in records,", count, MAX_RECORDS)
    }

    /// Writes the records to `target`, which has their encoded length.
    pub(crate) fn put(&self, target: &mut [u8]) {
        match self.source {
            Source::Records(records) => records.encode(target),
            Source::Encoded(bytes) => copy(target, bytes),
            Source::Parts(parts) => {
                put_parts(target, self.payload, parts.iter().map(|part| &**part))
            }
        }
    }

    pub(crate) fn fill_body(&mut self, buffer: Buffer, format: &Format, codec: Option<Codec>) {
        let size = (self.count as u32, self.encoded);
        self.body = Some(Body::fill(buffer, size, (format, codec), |target| self.put(target)));
    }

    /// The whole blocks that its body takes, or takes at most if it is not filled yet.
    pub(crate) fn body_length(&self, format: &Format) -> usize {
        let most = || Body::length(format, self.count as u32, self.encoded);
        self.body.as_ref().map_or_else(most, Body::padded_length)
    }
}

/// What must be true of a partition, after all that was submitted before.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    /// This is its next offset.
    EndsAt(Offset),
    /// Its durable end is here or later.
    DurableTo(Offset),
    /// It is not trimmed beyond this offset.
    Keeps(Offset),
}

impl Condition {
    pub(super) fn check(self, partition: &Partition) -> Result<()> {
        let (first, next) = (partition.head.first, partition.head.next);
        let end = partition.durable.next.max(first).min(next);
        match self {
            Self::EndsAt(expected) if expected != next => {
                Err(Error::WrongOffset { expected: expected.0, next: next.0 })
            }
            Self::DurableTo(offset) if offset > end => {
                Err(Error::OutOfRange { offset: offset.0, end: end.0 })
            }
            Self::Keeps(offset) if offset < first => {
                Err(Error::Trimmed { offset: offset.0, first: first.0 })
            }
            _ => Ok(()),
        }
    }
}

/// What one step of a submission asks for. All but a condition become a [`Change`].
pub(crate) enum Operation<'a> {
    /// A change that is complete as the caller gave it.
    Change(Change<'a>),
    /// Records. Admission gives them their offsets, their time and, if they are large, their place.
    Append(Share<'a>),
    /// A trim at wherever the end will be.
    Purge,
    /// It writes nothing, but takes its place in the partition's order. So if what made it true is
    /// not stored, neither is its submission.
    Require(Condition),
}

impl Operation<'_> {
    /// Checks what does not depend on the store.
    pub(crate) fn check(&self) -> Result<()> {
        match *self {
            Self::Change(ref change) => change.check(),
            Self::Require(Condition::Keeps(offset)) => check_offset(offset),
            Self::Append(_) | Self::Purge | Self::Require(_) => Ok(()),
        }
    }
}

/// One operation of a submission.
pub(crate) struct Step<'a> {
    pub(crate) writer: Writer,
    pub(crate) operation: Operation<'a>,
    /// Set by admission.
    pub(crate) offsets: Range<Offset>,
}

impl<'a> Step<'a> {
    pub(crate) fn new(writer: Writer, operation: Operation<'a>) -> Self {
        Self { writer, operation, offsets: Range::default() }
    }

    pub(crate) fn of(writer: Writer, change: Change<'a>) -> Self {
        Self::new(writer, Operation::Change(change))
    }

    pub(crate) fn change(&self) -> Option<&Change<'a>> {
        match &self.operation {
            Operation::Change(change) => Some(change),
            _ => None,
        }
    }

    pub(crate) fn drop_body(&mut self) {
        if let Operation::Append(share) = &mut self.operation {
            share.body = None;
        }
    }

    pub(crate) fn share(&self) -> Option<&Share<'a>> {
        match &self.operation {
            Operation::Append(share) => Some(share),
            _ => None,
        }
    }
}

/// The writer's partition, if the writer may change it.
#[inline]
pub(super) fn partition_of<'a>(
    partitions: &'a mut Partitions,
    writer: &Writer,
) -> Result<&'a mut Partition> {
    match partitions.get_mut(writer.partition.id) {
        Some(partition) if partition.head.deleted => Err(Error::StaleHandle),
        Some(partition) if partition.order.failures != writer.failures => Err(Error::WriterStopped),
        Some(partition) => Ok(partition),
        None => Err(Error::StaleHandle),
    }
}
