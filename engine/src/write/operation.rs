//! What a caller asks for.

use std::ops::Range;

use barelog_nvme::Buffer;
use barelog_segments::{Body, Offset, encoded_length, put_record};

use crate::limits::{MAX_METADATA_VALUE, MAX_NAME, MAX_PAYLOAD, MAX_RECORDS};
use crate::polled::Writer;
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
}

/// One partition's share of a batch.
pub(crate) struct Share<'a> {
    pub(crate) count: usize,
    pub(crate) payload: usize,
    pub(crate) encoded: usize,
    pub(crate) source: Source<'a>,
    /// Its body, if that is filled. Admission takes it only when it succeeds.
    pub(crate) body: Option<Body>,
}

impl<'a> Share<'a> {
    pub(crate) fn of<R: AsRef<[u8]>>(records: &'a &[R]) -> Self {
        let lengths = records.iter().map(|record| record.as_ref().len());
        let (payload, encoded) = lengths.fold((0_usize, 0_usize), |(payload, encoded), length| {
            (payload.saturating_add(length), encoded.saturating_add(encoded_length(length)))
        });
        Self {
            count: records.len(),
            payload,
            encoded,
            source: Source::Records(records),
            body: None,
        }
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
            Source::Encoded(bytes) => target.copy_from_slice(bytes),
        }
    }

    pub(crate) fn fill_body(&mut self, buffer: Buffer) {
        self.body =
            Some(Body::fill(buffer, self.count as u32, self.encoded, |target| self.put(target)));
    }
}

pub(crate) enum Operation<'a> {
    Create(&'a str),
    Append(Share<'a>),
    Trim(Offset),
    Truncate(Offset),
    Delete,
    SetMetadata(&'a [u8], Option<&'a [u8]>),
}

impl Operation<'_> {
    /// Checks what does not depend on the store.
    pub(crate) fn check(&self) -> Result<()> {
        let check_name = |what, name: &[u8]| match name.len() {
            0 => Err(Error::EmptyName),
            length => Error::check_size(what, length, MAX_NAME),
        };
        match *self {
            Self::Create(name) => check_name("the partition's name, in bytes,", name.as_bytes()),
            Self::SetMetadata(key, value) => {
                check_name("the metadata key, in bytes,", key)?;
                let length = value.map_or(0, <[u8]>::len);
                Error::check_size("the metadata value, in bytes,", length, MAX_METADATA_VALUE)
            }
            Self::Trim(before) if before > Offset::MAX => {
                Err(Error::TooLarge { what: "the offset", size: before.0, limit: Offset::MAX.0 })
            }
            Self::Append(_) | Self::Trim(_) | Self::Truncate(_) | Self::Delete => Ok(()),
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

    pub(crate) fn share(&self) -> Option<&Share<'a>> {
        match &self.operation {
            Operation::Append(share) => Some(share),
            _ => None,
        }
    }
}
