//! A partition's metadata is one map. The first byte of a key says whose the entry is.

mod compression;
mod retention;

use barelog_segments::Offset;

pub use self::compression::Compression;
pub(crate) use self::compression::codec_in;
pub use self::retention::Retention;

/// The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Any bytes of the user's.
    User = 0,
    /// A consumer's offset.
    Position = 1,
    /// An offset that retention does not pass.
    Hold = 2,
    /// The policy. It has no name.
    Retention = 3,
    /// An offset before which all records were there by the time in the name. The store keeps these
    /// while the records' own times are ahead of the clock.
    Age = 4,
    /// The codec for new records. It has no name.
    Compression = 5,
}

/// The key of a partition's compression.
pub(crate) const COMPRESSION: &[u8] = &[Kind::Compression as u8];

impl Kind {
    pub(crate) fn key(self, name: &[u8]) -> Box<[u8]> {
        [&[self as u8], name].concat().into()
    }

    /// The name in `key`, if that is of this kind.
    pub(crate) fn name_in(self, key: &[u8]) -> Option<&[u8]> {
        key.strip_prefix(&[self as u8])
    }
}

/// What an entry counts towards the limit on a partition's metadata.
pub(crate) fn entry_size(key: &[u8], value: &[u8]) -> usize {
    key.len().saturating_sub(1) + value.len()
}

/// The value of a position or a hold.
pub(crate) fn offset_value(offset: Offset) -> Box<[u8]> {
    offset.0.to_le_bytes().into()
}

pub(crate) fn offset_in(value: &[u8]) -> Option<Offset> {
    Some(Offset(u64::from_le_bytes(value.try_into().ok()?)))
}

/// Whether an entry points past `end`, so that a truncation there moves it back. The offsets beyond
/// will be other records, which a consumer has yet to see.
pub(crate) fn points_past(key: &[u8], value: &[u8], end: Offset) -> bool {
    let is_offset =
        [Kind::Position, Kind::Hold, Kind::Age].iter().any(|kind| kind.name_in(key).is_some());
    is_offset && offset_in(value) > Some(end)
}
