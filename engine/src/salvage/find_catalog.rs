//! Finds the newest catalog of a store whose superblock is lost.
//!
//! A page has no mark of its own, and its checksum was in the superblock. So each block is tried as
//! the start of a last page: it counts if the pages that it names are intact, and all their records
//! together make a catalog.

use barelog_nvme::{Address, Extent, Queue};
use barelog_segments::{Blob, Format, Timestamp};

use crate::Result;
use crate::format::catalog::{Contents, PAGE, PageHeader, Record};
use crate::format::superblock::Superblock;
use crate::open::traces::WINDOW;
use crate::storage::read_or_zeros;

/// The bound on a page with its header.
const LONGEST_PAGE: u64 = 256 << 10;
const _: () = assert!(PAGE as u64 <= LONGEST_PAGE);

struct Candidate {
    page: Blob,
    /// Where the earlier pages begin.
    earlier: Vec<Address>,
    /// What only grows from one checkpoint to the next, as a rule: the newest time, the sum of
    /// the offsets, and the length of the chain.
    age: (Timestamp, u128, usize),
}

/// The last page of the newest catalog that is whole, if there is one.
pub(super) fn newest_catalog(queue: &mut Queue, superblock: &Superblock) -> Result<Option<Blob>> {
    let (format, area, mut candidates) = (superblock.format(), superblock.area(), Vec::new());
    for start in (area.start.0..area.end().0).step_by(WINDOW as usize) {
        let end = area.end().0.min(start + WINDOW + LONGEST_PAGE).min(queue.geometry().size);
        let bytes = read_or_zeros(queue, Extent::new(Address(start), end - start))?;
        for skip in (0..WINDOW.min(end - start) as usize).step_by(format.block_size as usize) {
            let page = &bytes[skip..bytes.len().min(skip + LONGEST_PAGE as usize)];
            candidates.extend(try_page(queue, &format, Address(start + skip as u64), page)?);
        }
    }
    // A page that a later one names is not the last, even if that later one drops partitions.
    let named: Vec<_> = candidates.iter().flat_map(|candidate| candidate.earlier.clone()).collect();
    candidates.retain(|candidate| !named.contains(&candidate.page.copies[0].start()));
    Ok(candidates.into_iter().max_by_key(|candidate| candidate.age).map(|newest| newest.page))
}

fn try_page(
    queue: &mut Queue,
    format: &Format,
    address: Address,
    bytes: &[u8],
) -> Result<Option<Candidate>> {
    let Ok((header, records)) = postcard::take_from_bytes::<PageHeader>(bytes) else {
        return Ok(None);
    };
    if header.previous.is_none() && !header.snapshot {
        return Ok(None);
    }
    let Some((mut stream, earlier)) = earlier_pages(queue, format, header.previous)? else {
        return Ok(None);
    };
    let (before, skip) = (stream.len(), bytes.len() - records.len());
    stream.extend_from_slice(records);

    // The page ends with the first record after which its block has only zeros.
    let (mut rest, mut length) = (&stream[..], None);
    while length.is_none()
        && let Ok((_, after)) = postcard::take_from_bytes::<Record>(rest)
    {
        rest = after;
        let end = (stream.len() - rest.len())
            .checked_sub(before)
            .filter(|&own| own > 0)
            .map(|own| skip + own);
        length = end.filter(|&end| {
            let padding = &bytes[end..format.padded(end + 1).min(bytes.len())];
            padding.iter().all(|&byte| byte == 0)
        });
    }
    let Some(length) = length else { return Ok(None) };
    let Ok(contents) = Contents::decode(&stream[..before + length - skip]) else { return Ok(None) };

    let partitions = || contents.partitions.values().map(|(_, stored)| stored);
    let Some(time) = partitions().map(|stored| stored.timestamp).max() else { return Ok(None) };
    let offsets = partitions().map(|stored| stored.index.offsets());
    let sum = offsets.map(|offsets| u128::from(offsets.start.0 + offsets.end.0)).sum();
    let page = Blob::of_found(format, Extent::new(address, length as u64).into(), &bytes[..length]);
    Ok(Some(Candidate { page, age: (time, sum, earlier.len()), earlier }))
}

/// The records of a chain of pages, and where its intact copies begin, if it is intact.
fn earlier_pages(
    queue: &mut Queue,
    format: &Format,
    mut next: Option<Blob>,
) -> Result<Option<(Vec<u8>, Vec<Address>)>> {
    let (mut streams, mut starts) = (Vec::new(), Vec::new());
    while let Some(page) = next {
        let mut intact = None;
        for copy in &page.copies {
            let (blocks, skip) = copy.blocks(format.block());
            let inside = blocks.iter().all(|extent| extent.end().0 <= queue.geometry().size);
            if !inside
                || skip > 0
                || copy.length() as u64 > LONGEST_PAGE
                || starts.contains(&copy.start())
            {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            for extent in blocks {
                bytes.extend_from_slice(&read_or_zeros(queue, extent)?);
            }
            bytes.truncate(copy.length());
            if page.matches(format, &bytes) {
                intact = Some(bytes);
                starts.push(copy.start());
            }
        }
        let Some(Ok((header, records))) =
            intact.as_deref().map(postcard::take_from_bytes::<PageHeader>)
        else {
            return Ok(None);
        };
        streams.push(records.to_vec());
        next = header.previous;
    }
    streams.reverse();
    Ok(Some((streams.concat(), starts)))
}
