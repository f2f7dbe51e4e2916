//! Reads a store that may not open: it goes on past whatever is damaged, and never writes.

use barelog_nvme::{Address, Extent, Extents, Frozen, Pool, Queue};
use barelog_segments::{Blob, Format, Place, Segment, Span, Usage};
use barelog_wal::{Remains, remains};

use super::locate::{Origin, locate};
use crate::error::system;
use crate::format::catalog::{Contents, PAGE, PageHeader};
use crate::format::superblock::Superblock;
use crate::open;
use crate::storage::{intact_copy, read_now, set_cipher};
use crate::{Damage, Error, Options, Part, Result};

/// How much of a long run is read at once.
pub(super) const CHUNK: u64 = 1 << 20;

pub(super) struct DamagedStore {
    queue: Queue,
    pool: Pool,
    pub(super) superblock: Superblock,
    pub(super) origin: Origin,
    pub(super) format: Format,
    /// The blocks that the device failed to read, which count as zeros.
    pub(super) unreadable: Usage,
    pub(super) damage: Vec<Damage>,
}

/// What can be reached of the catalog.
pub(super) struct Catalog {
    /// Newest first.
    pub(super) pages: Vec<Blob>,
    pub(super) contents: Contents,
    /// If not, it has only what the pages after a lost one say.
    pub(super) is_whole: bool,
}

impl DamagedStore {
    /// It takes a copy of the superblock, or else what [`locate`] finds in its place.
    pub(super) fn new(mut queue: Queue, found: open::Contents, options: &Options) -> Result<Self> {
        let mut damage = Vec::new();
        let (superblock, origin) = match open::superblocks(found, &queue, options, &mut damage) {
            Ok(superblocks) => (superblocks.current().clone(), Origin::Copy),
            // All that a search could find is from before the slice was made.
            Err(Error::Blank) if queue.is_slice() => return Err(Error::Blank),
            Err(error @ (Error::Damaged(_) | Error::NotAStore | Error::Blank)) => {
                let (superblock, origin) =
                    locate(&mut queue, options.key.as_ref())?.ok_or(error)?;
                superblock.check_encryption(options.key.as_ref())?;
                let lost = open::lost_superblocks();
                damage = vec![if origin == Origin::Mirror && superblock.closed {
                    lost.with_intact_copy()
                } else {
                    lost
                }];
                (superblock, origin)
            }
            Err(error) => return Err(error),
        };
        set_cipher(&mut queue, &superblock, options);
        let (pool, format) = (queue.pool(options.allotment().reads), superblock.format());
        Ok(Self { queue, pool, superblock, origin, format, unreadable: Usage::default(), damage })
    }

    /// Whether another process is writing it.
    pub(super) fn has_owner(&self) -> bool {
        self.queue.is_beside_writer() && self.queue.has_writer()
    }

    /// Whether another process has published a superblock since this survey.
    pub(super) fn has_changed_from(&mut self, found: &open::Contents) -> bool {
        self.queue.is_beside_writer() && !found.is_current(&mut self.queue)
    }

    /// Whether the last groups of the WAL may have been overwritten along with the superblock.
    pub(super) fn has_uncertain_end(&self) -> bool {
        self.origin != Origin::Copy && !self.superblock.closed
    }

    /// All whole blocks beyond the WAL that can hold a frame: a file may have grown since its last
    /// checkpoint, and a device may have been taken in.
    pub(super) fn area(&self) -> Extent {
        let Superblock { size, max_size, .. } = self.superblock;
        let end = self.queue.geometry().size.min(max_size.unwrap_or(u64::MAX).max(size));
        let start = self.superblock.area().start;
        Extent::between(start, Address(end - end % self.format.block()).max(start))
    }

    /// The bytes of a place, with zeros for the blocks that cannot be read.
    pub(super) fn read(&mut self, place: &Place) -> Result<Frozen> {
        let (blocks, skip) = place.blocks(self.format.block());
        let bytes = match self.try_read(blocks.clone())? {
            Some(bytes) => bytes,
            None => self.read_block_by_block(&blocks)?,
        };
        Ok(bytes.slice(skip..skip + place.length()))
    }

    fn try_read(&mut self, blocks: Extents) -> Result<Option<Frozen>> {
        if blocks.iter().any(|extent| extent.end().0 > self.queue.geometry().size) {
            return Ok(None);
        }
        let buffer = self.pool.take_past_limit(length_of(&blocks)).map_err(system)?;
        match read_now(&mut self.queue, blocks, buffer) {
            Err(error) if error.status.is_device_wide() => Err(Error::Io(error)),
            read => Ok(read.ok().map(|buffer| buffer.freeze())),
        }
    }

    fn read_block_by_block(&mut self, blocks: &[Extent]) -> Result<Frozen> {
        let size = self.format.block();
        let mut bytes = self.pool.take_past_limit(length_of(blocks)).map_err(system)?;
        let starts =
            blocks.iter().flat_map(|run| (run.start.0..run.end().0).step_by(size as usize));
        for (start, target) in starts.zip(bytes.chunks_mut(size as usize)) {
            let block = Extent::new(Address(start), size);
            // A drive may take seconds over each try at a bad sector.
            let known = self.unreadable.overlaps(block);
            match if known { None } else { self.try_read(Extents::from_buf([block]))? } {
                Some(read) => target.copy_from_slice(&read),
                None => {
                    self.unreadable.add(block);
                    target.fill(0);
                }
            }
        }
        Ok(bytes.freeze())
    }

    /// The intact copy of a blob, if there is one, and the damage to it.
    fn blob(&mut self, blob: &Blob, part: Part) -> Result<(Option<Frozen>, Option<Damage>)> {
        let copies = [Ok(self.read(&blob.copies[0])?), Ok(self.read(&blob.copies[1])?)];
        let mut damaged = Vec::new();
        match intact_copy(&self.format, blob, copies, part, &mut damaged) {
            Err(Error::Damaged(damage)) => Ok((None, Some(*damage))),
            intact => Ok((Some(intact?), damaged.pop())),
        }
    }

    /// A segment's spans, unless both copies of its index are lost, and the damage to them.
    pub(super) fn index(
        &mut self,
        segment: &Segment,
    ) -> Result<(Option<Vec<Span>>, Option<Damage>)> {
        let (bytes, damage) = self.blob(&segment.spans, Part::Index)?;
        Ok((bytes.and_then(|bytes| Segment::decode(&bytes)), damage))
    }

    /// Follows the pages back until they end, or both copies of one are lost.
    pub(super) fn catalog(&mut self) -> Result<Catalog> {
        let (mut pages, mut streams) = (Vec::<Blob>::new(), Vec::new());
        let mut next = self.superblock.catalog.clone();
        while let Some(page) = next.take_if(|page| !pages.contains(page)) {
            let (bytes, damage) = self.blob(&page, Part::Catalog)?;
            self.damage.extend(damage);
            pages.push(page.clone());
            match bytes.as_deref().map(postcard::take_from_bytes::<PageHeader>) {
                Some(Ok((header, records))) => {
                    streams.push(records.to_vec());
                    next = header.previous;
                }
                _ => next = Some(page),
            }
        }
        // A record may run on from a full page, so the next one that is sure to begin with a record
        // is the one after a page that is not full.
        let mut runs_on = next.as_ref().is_some_and(|lost| lost.copies[0].length() >= PAGE);
        while runs_on {
            runs_on = streams.pop().is_some_and(|records| records.len() == PAGE);
        }
        streams.reverse();
        let stream = streams.concat();
        let whole = next.is_none().then(|| Contents::decode(&stream));
        if let (Some(Err(_)), Some(head)) = (&whole, pages.first()) {
            self.damage.push(Damage::new(Part::Catalog, head.copies[0].extents()[0]));
        }
        Ok(match whole {
            Some(Ok(contents)) => Catalog { pages, contents, is_whole: true },
            _ => Catalog { pages, contents: Contents::decode_rest(&stream), is_whole: false },
        })
    }

    /// The WAL's bytes from where replay begins. A closed store has none that count.
    pub(super) fn lap(&mut self) -> Result<Vec<u8>> {
        let (ring, mut lap) = (self.superblock.ring(), Vec::new());
        if self.superblock.closed {
            return Ok(lap);
        }
        lap.try_reserve_exact(ring.length() as usize).map_err(|error| system(error.into()))?;
        for chunk in
            ring.extents(self.superblock.wal.position, ring.length()).into_iter().flat_map(chunks)
        {
            lap.extend_from_slice(&self.read(&chunk.into())?);
        }
        Ok(lap)
    }

    /// What is left of the groups in the [`lap`](Self::lap), in the order of their positions.
    pub(super) fn groups<'a>(&self, lap: &'a [u8]) -> Vec<Remains<'a>> {
        let Superblock { open, wal, handover, .. } = &self.superblock;
        remains(&self.superblock.ring(), (*open, handover.as_ref()), wal.position, lap)
    }
}

pub(super) fn chunks(extent: Extent) -> impl Iterator<Item = Extent> {
    let starts = (extent.start.0..extent.end().0).step_by(CHUNK as usize);
    starts.map(move |start| Extent::new(Address(start), CHUNK.min(extent.end().0 - start)))
}

fn length_of(blocks: &[Extent]) -> usize {
    blocks.iter().map(|extent| extent.length as usize).sum()
}
