//! Recognizes the remains of a store on a device whose first blocks say nothing.

use barelog_nvme::{Address, Extent, Geometry, Queue, Salt};
use barelog_segments::salt_of_frame;

use crate::Result;
use crate::format::superblock::{
    DEFAULT_WAL, Found, LENGTH, SMALLEST_BLOCK, SMALLEST_WAL, Superblock, first_mirror,
    powers_of_two,
};
use crate::storage::read_or_zeros;

/// How much is searched at once. What begins in a window is found if it ends in the next.
pub(crate) const WINDOW: u64 = 1 << 20;
/// How much of the start of a device is searched whole: the default WAL and the first records.
const DEVICE_REACH: u64 = 80 << 20;
/// The same for a file, which is only this large if something was written to it.
const FILE_REACH: u64 = 1 << 30;

/// Something that only a store writes at the start of a block.
pub(crate) enum Trace {
    /// It is intact, and may be locked.
    Mirror(Found),
    Group(barelog_wal::Trace),
    Frame(Salt),
}

/// The traces in the [`WINDOW`] that begins at `start`.
pub(crate) fn in_window(queue: &mut Queue, start: Address) -> Result<Vec<(Address, Trace)>> {
    let length = (2 * WINDOW).min(queue.geometry().size - start.0);
    let bytes = read_or_zeros(queue, Extent::new(start, length))?;
    let at = |skip: u64| {
        let (address, bytes) = (start + skip, &bytes[skip as usize..]);
        let trace = match Superblock::decode(address, bytes) {
            mirror if mirror.is_intact() => Trace::Mirror(mirror),
            _ => barelog_wal::Trace::find(address, bytes)
                .map(Trace::Group)
                .or_else(|| salt_of_frame(address, bytes).map(Trace::Frame))?,
        };
        Some((address, trace))
    };
    Ok((0..length.min(WINDOW)).step_by(SMALLEST_BLOCK as usize).filter_map(at).collect())
}

/// The mirrors at the powers of two, and the first of a store with a WAL of a usual size, those of a newer format included.
pub(crate) fn mirrors(queue: &mut Queue) -> Result<Vec<Found>> {
    let geometry = *queue.geometry();
    let (length, mut found) = (u64::from(geometry.sector_size).max(LENGTH as u64), Vec::new());
    let first = |wal_size| first_mirror(wal_size, SMALLEST_BLOCK);
    // A first mirror comes last, since it may be that of an earlier store with another WAL.
    for address in powers_of_two()
        .chain([SMALLEST_WAL, DEFAULT_WAL].map(first))
        .filter(|address| address.0 + length <= geometry.size)
    {
        let block = read_or_zeros(queue, Extent::new(address, length))?;
        found.push(Superblock::decode(address, &block));
    }
    found.retain(|found| found.is_intact() || matches!(found, Found::Newer { .. }));
    Ok(found)
}

/// The windows near the start of the device, and a sample of the rest. They hold all [`mirrors`].
pub(super) fn windows(geometry: Geometry) -> impl Iterator<Item = Address> {
    let reach = if geometry.growable { FILE_REACH } else { DEVICE_REACH };
    let near = (0..reach).step_by(WINDOW as usize).map(Address);
    let all = near.chain(powers_of_two().filter(move |address| address.0 >= reach));
    all.take_while(move |start| start.0 < geometry.size)
}

/// Whether there is a trace in one of the [`windows`].
pub(super) fn any(queue: &mut Queue) -> Result<bool> {
    for start in windows(*queue.geometry()) {
        if !in_window(queue, start)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
