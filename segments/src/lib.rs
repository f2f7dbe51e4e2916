//! Where barelog keeps records for good: space, frames, bodies and indexes.
//!
//! **This crate is internal.** Its API may change in any release; depend on `barelog`.
//!
//! Records lie in checksummed *frames*. A [`Span`] is a run of one partition's frames: a
//! [`Body`], or small batches from a [`Pack`]. A [`Segment`] is a run of spans whose list is a
//! [`Blob`] on the device, and an [`Index`] is a partition's segments and newest spans. All of
//! it takes its [`Place`] from [`Space`], and a checkpoint publishes it through a [`Draft`].

#![forbid(unsafe_code)]

mod blob;
mod body;
mod bytes;
mod codec;
mod draft;
mod encoded_spans;
mod frame;
mod header;
mod index;
mod names;
mod pack;
mod place;
mod records;
mod run;
mod size;
mod space;
mod span;
mod usage;

pub use blob::{Blob, Choice};
pub use body::{Body, BodyRecords};
pub use bytes::Bytes;
pub use codec::Codec;
pub use draft::{Draft, Proven, Unproven};
pub use frame::{Frames, Lost, Piece, Scanned, find_frames, salt_of_frame};
pub use header::FRAME_HEADER;
pub use index::{Index, IndexEdit, Newest, Segment, Spans};
pub use names::{Format, Generation, Offset, PartitionId, Timestamp};
pub use pack::{Pack, Placed};
pub use place::Place;
pub use records::{
    LOST, MOST_LOST, RecordBatch, Records, copy, encoded_length, put_parts, put_record, put_varint,
    take_varint, varint_length,
};
pub use run::Run;
pub use size::Size;
pub use space::Space;
pub use span::Span;
pub use usage::Usage;
