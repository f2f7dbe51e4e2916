//! The last bytes of a group of several blocks. Replay needs none of it: it lets a salvage keep the
//! submissions in the other blocks when one is lost.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::sizes::{HEADER, MAP_FOOTER, MAP_SLOT, map_length};
use crate::{GroupSequence, Mark, OpenId, Ring};

/// No submission begins in the block.
const NO_START: u16 = u16::MAX;

/// One for each block that holds entries.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Slot {
    /// Of the entries up to the end of the block.
    checksum: U32,
    /// Where in the block its first submission begins.
    start: U16,
}

/// It says whose the map is, so that the group is found without its header.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Footer {
    position: U64,
    sequence: U64,
    entry_bytes: U32,
    checksum: U32,
}

const _: () = assert!(size_of::<Slot>() == MAP_SLOT && size_of::<Footer>() == MAP_FOOTER);

/// The entries that each block of a group holds.
fn parts(ring: &Ring, entry_bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let block = ring.block_size as usize;
    let starts = (0..HEADER + entry_bytes).step_by(block);
    starts.map(move |start| start.saturating_sub(HEADER)..entry_bytes.min(start + block - HEADER))
}

/// The entries before the last block that holds any.
pub(crate) fn leading(ring: &Ring, entry_bytes: usize) -> Range<usize> {
    0..parts(ring, entry_bytes).last().map_or(0, |last| last.start)
}

/// The checksums that a header holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Checksums {
    pub(crate) leading: u32,
    pub(crate) entries: u32,
}

/// Checksums the entries, and fills `map`, which has the [`map_length`]. `starts` are the places in the
/// group of the first submission of each later block.
pub(crate) fn write(
    ring: &Ring,
    (open, at): (OpenId, Mark),
    entries: &[u8],
    starts: impl Iterator<Item = u32>,
    map: &mut [u8],
) -> Checksums {
    let Ok((slots, footer)) = Footer::mut_from_suffix(map) else {
        return Checksums { leading: 0, entries: crc32c::crc32c(entries) };
    };
    let slots = <[Slot]>::mut_from_bytes(slots).expect("the rest of a map is slots");
    let mut sums = Checksums::default();
    for (slot, part) in slots.iter_mut().zip(parts(ring, entries.len())) {
        let through = crc32c::crc32c_append(sums.entries, &entries[part]);
        sums = Checksums { leading: sums.entries, entries: through };
        *slot = Slot { checksum: through.into(), start: NO_START.into() };
    }
    for start in [HEADER as u32].into_iter().chain(starts) {
        if let Some(slot) = slots.get_mut((start / ring.block_size) as usize) {
            slot.start = ((start % ring.block_size) as u16).into();
        }
    }
    (footer.position, footer.sequence) = (at.position.into(), at.sequence.0.into());
    footer.entry_bytes = (entries.len() as u32).into();
    let (checked, checksum) = map.split_at_mut(map.len() - size_of::<u32>());
    let expected = ring.salt.checksum(ring.address(at.position), open.0, checked);
    checksum.copy_from_slice(&expected.to_le_bytes());
    sums
}

/// Whether `block` seems to be the last of a group that ends at the position `end`.
pub(crate) fn ends_group(ring: &Ring, block: &[u8], end: u64) -> bool {
    Footer::ref_from_suffix(block).is_ok_and(|(_, footer)| {
        let extent = ring.extent_of(footer.entry_bytes.get() as usize).0;
        extent > u64::from(ring.block_size)
            && end.checked_sub(extent) == Some(footer.position.get())
    })
}

/// A map that is intact.
pub(crate) struct Map<'a> {
    slots: &'a [Slot],
    pub(crate) position: u64,
    pub(crate) sequence: GroupSequence,
    pub(crate) entry_bytes: usize,
}

impl<'a> Map<'a> {
    /// The map of the group that ends where `bytes` do, which is at the position `end`.
    pub(crate) fn find(ring: &Ring, open: OpenId, bytes: &'a [u8], end: u64) -> Option<Self> {
        let (_, footer) = Footer::ref_from_suffix(bytes).ok()?;
        let (position, entry_bytes) = (footer.position.get(), footer.entry_bytes.get() as usize);
        let extent = ring.extent_of(entry_bytes).0;
        if end.checked_sub(position) != Some(extent) || extent > bytes.len() as u64 {
            return None;
        }
        let map = &bytes[bytes.len() - map_length(ring.block_size, HEADER + entry_bytes)..];
        let slots = <[Slot]>::ref_from_bytes(Footer::ref_from_suffix(map).ok()?.0).ok()?;
        let checked = &map[..map.len() - size_of::<u32>()];
        let sequence = GroupSequence(footer.sequence.get());
        (footer.checksum.get() == ring.salt.checksum(ring.address(position), open.0, checked))
            .then_some(Self { slots, position, sequence, entry_bytes })
    }

    /// The runs of `entries` that are intact. Each begins with a submission, and may end inside one.
    pub(crate) fn intact(&self, ring: &Ring, entries: &[u8]) -> Vec<Range<usize>> {
        let (mut runs, mut before) = (Vec::<Range<usize>>::new(), 0);
        for (index, (slot, part)) in self.slots.iter().zip(parts(ring, entries.len())).enumerate() {
            let found = crc32c::crc32c_append(before, &entries[part.clone()]);
            before = slot.checksum.get();
            let start = index * ring.block_size as usize + usize::from(slot.start.get());
            let start = start.saturating_sub(HEADER);
            match runs.last_mut() {
                _ if found != before => {}
                Some(run) if run.end == part.start => run.end = part.end,
                _ if slot.start.get() != NO_START && part.contains(&start) => {
                    runs.push(start..part.end)
                }
                _ => {}
            }
        }
        runs
    }
}
