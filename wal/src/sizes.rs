//! The bytes that a group takes beside its entries.

pub(crate) const HEADER: usize = 64;
pub(crate) const MAP_SLOT: usize = 6;
pub(crate) const MAP_FOOTER: usize = 24;

// Joining two groups saves a header, which must pay for the map: room is promised to each apart.
const _: () = assert!(MAP_FOOTER + 2 * MAP_SLOT <= HEADER);

/// The bytes of the map of a group whose header and entries take `filled`.
#[inline]
pub(crate) fn map_length(block_size: u32, filled: usize) -> usize {
    match (filled - 1) >> block_size.trailing_zeros() {
        0 => 0,
        last => (last + 1) * MAP_SLOT + MAP_FOOTER,
    }
}
