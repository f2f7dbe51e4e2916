//! Backups. A [`Snapshot`] is written as a stream of [`items`] in checksummed [`chunks`].
//! `docs/format.md` describes the format, and [`restore`](crate::restore()) makes a store of it.

mod chunks;
mod copier;
mod destination;
pub(crate) mod items;
pub(crate) mod manifest;
mod snapshot;
mod tail;

pub use self::snapshot::Snapshot;
