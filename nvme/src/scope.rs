//! How much of a device an open locks.

/// What an open keeps others from. Opens of different parts share a device, and exclude only the
/// writers of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope(Option<Parts>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Parts {
    table: bool,
    /// The key of a slice's name.
    slice: Option<u64>,
}

impl Scope {
    /// The whole device.
    pub const WHOLE: Self = Self(None);
    /// No part, which is enough to read the slice table.
    pub const SHARED: Self = Self(Some(Parts { table: false, slice: None }));
    /// The right to change the slice table.
    pub const TABLE: Self = Self(Some(Parts { table: true, slice: None }));

    /// This scope and the slice of that name. A slice is locked by its name, so that the lock can
    /// be taken before the table is read, and its entry cannot change afterwards.
    pub fn and_slice(self, name: &str) -> Self {
        // FNV-1a. Releases must agree on it, or they would not exclude each other.
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let key = 1 + (name.bytes().fold(0xcbf2_9ce4_8422_2325, step) >> 4);
        Self(self.0.map(|parts| Parts { slice: Some(key), ..parts }))
    }

    pub(crate) fn is_whole(self) -> bool {
        self.0.is_none()
    }

    /// A number up to 2⁶⁰ for each part: 0 for the table, and a hash for a slice.
    pub(crate) fn keys(self) -> impl Iterator<Item = u64> {
        self.0.into_iter().flat_map(|parts| parts.table.then_some(0).into_iter().chain(parts.slice))
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.is_whole() || other.is_whole() || self.keys().any(|key| other.keys().any(|k| k == key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_of_a_name_is_the_same_in_every_release() {
        let keys = Vec::from_iter(Scope::TABLE.and_slice("a").keys());
        assert_eq!(keys, [0, 1 + (0xaf63_dc4c_8601_ec8c >> 4)]);
    }
}
