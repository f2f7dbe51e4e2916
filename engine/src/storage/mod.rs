//! The device, and the space on it.

mod blobs;
mod cap;
mod deallocation;
mod growth;
mod loads;
mod mirrors;
mod pins;
mod readers;
mod reading;
mod tag;

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use barelog_nvme::{Action, Address, Buffer, Clock, Extent, IoError, Queue, Status};
use barelog_segments::{Codec, Format, Generation, Pack, Place, Space, Timestamp, Usage};
use barelog_wal::GroupSequence;

pub(crate) use self::blobs::{intact_copy, read_both};
pub(crate) use self::cap::size_under;
use self::deallocation::Deallocation;
use self::growth::Growth;
pub(crate) use self::growth::growth_step;
pub(crate) use self::loads::{Load, Loads, read_now, read_or_zeros};
pub(crate) use self::mirrors::Mirrors;
pub(crate) use self::pins::Pin;
use self::pins::Pins;
use self::readers::Readers;
pub(crate) use self::tag::Tag;
use crate::change::Bounds;
use crate::format::features::Features;
use crate::format::superblock::Superblock;
use crate::{Deallocate, Error, Options, Result};

/// Has a queue encrypt and decrypt for this store, if it is encrypted. Superblocks pass in clear,
/// since they hold the key and encrypt the rest of themselves.
pub(crate) fn set_cipher(queue: &mut Queue, superblock: &Superblock, options: &Options) {
    if let Some(key) = &superblock.key {
        queue.set_cipher(key.cipher(), options.allotment().writes / 4);
    }
}

/// What the write path, checkpoints and readers all work on.
pub(crate) struct Storage {
    pub(crate) queue: Queue,
    /// The queue's name, for errors and events.
    pub(crate) device: Arc<str>,
    pub(crate) mirrors: Mirrors,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) format: Format,
    pub(crate) space: Space,
    pub(crate) loads: Loads,
    pub(crate) pins: Pins,
    /// The bytes of the area that the WAL has, or is about to get.
    pub(crate) wal_parts: u64,
    /// What appends must leave free, so that a compaction which is worth its while can run.
    pub(crate) room_for_compaction: u64,
    /// The bytes that compactions have moved since the open.
    pub(crate) compacted: u64,
    /// How many checkpoints have mended or discarded records.
    pub(crate) patches: u64,
    /// What the store was opened with.
    pub(crate) options: Options,
    /// For the next write of a body, a pack or a blob.
    pub(crate) generation: Generation,
    /// Whether the store's format has compressed frames.
    pub(crate) can_compress: bool,
    growth: Growth,
    deallocation: Deallocation,
    readers: Readers,
    /// Extents that no checkpoint names any more, each list with the first load that began after
    /// that. An earlier load may still be reading them.
    retired: VecDeque<(u64, Vec<Extent>)>,
    /// Places where a write failed. They are used again only as a last resort, or after a reopen.
    set_aside: Vec<Place>,
}

impl Storage {
    pub(crate) fn new(
        mut queue: Queue,
        superblock: &Superblock,
        generation: Generation,
        options: &Options,
    ) -> Self {
        set_cipher(&mut queue, superblock, options);
        let deallocates = options.deallocate != Deallocate::Never
            && queue.geometry().supports(Action::Deallocate);
        let format = superblock.format();
        Self {
            device: queue.name().into(),
            mirrors: Mirrors::new(superblock),
            clock: queue.clock(),
            format,
            space: Space::new(superblock.area(), format.block()),
            loads: Loads::new(queue.pool(options.allotment().background)),
            deallocation: Deallocation::new(deallocates, format.block()),
            pins: Pins::default(),
            readers: Readers::default(),
            wal_parts: 0,
            room_for_compaction: 0,
            compacted: 0,
            patches: 0,
            options: options.clone(),
            generation,
            can_compress: superblock.features.has(Features::COMPRESSION),
            growth: Growth::new(queue.geometry(), superblock),
            retired: VecDeque::new(),
            set_aside: Vec::new(),
            queue,
        }
    }

    /// The time of day, for records.
    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.since_epoch().into()
    }

    /// The codec for a partition's new frames. Release 0.1 restores the setting without the format.
    #[inline]
    pub(crate) fn codec_for(&self, bounds: &Bounds) -> Option<Codec> {
        bounds.codec.filter(|_| self.can_compress)
    }

    /// An empty pack in `buffer`.
    pub(crate) fn pack(&self, buffer: Buffer) -> Pack {
        Pack::new(self.format, buffer, !self.options.checksum_each_batch)
    }

    /// The most bytes beyond the WAL that the store can ever have.
    pub(crate) fn capacity(&self) -> u64 {
        let end = self.growth.cap().max(self.space.area().end());
        end - self.space.area().start - self.mirrors.bytes_before(end)
    }

    /// Has the file grow if `spare` bytes are too few to last until it could. Returns false if it
    /// cannot grow now.
    #[inline]
    pub(crate) fn grow_ahead(&mut self, spare: i64) -> bool {
        self.growth.keep_ahead(&self.space, spare, &*self.clock)
    }

    /// Waits until a checkpoint or a recovery can allocate `bytes`. Admission has reserved them,
    /// but a power cut may have undone a growth, and failed writes may have used them up.
    pub(crate) fn secure(&mut self, bytes: u64) -> Poll<Result<()>> {
        if self.space.free() < bytes {
            if self.grow_ahead(self.space.free() as i64 - bytes as i64)
                || self.has_retired()
                || self.revoke_pins()
            {
                return Poll::Pending;
            }
            self.take_back_set_aside();
        }
        Poll::Ready(if self.space.free() < bytes { Err(self.why_no_space()) } else { Ok(()) })
    }

    /// The error for space that is not going to come.
    pub(crate) fn why_no_space(&self) -> Error {
        self.growth.failure().map_or(Error::Full, Error::CannotGrow)
    }

    pub(crate) fn set_aside(&mut self, place: Place) {
        self.set_aside.push(place);
    }

    /// For when nothing else can bring space: a write that failed once may well succeed now.
    pub(crate) fn take_back_set_aside(&mut self) {
        self.set_aside.drain(..).for_each(|place| self.space.release_place(&place));
    }

    /// Has what a checkpoint of these groups retires kept for the readers in other processes who can
    /// reach it. `used` is what the checkpoint keeps.
    pub(crate) fn pin_for_readers(
        &mut self,
        groups: Range<GroupSequence>,
        retired: &[Extent],
        used: &Usage,
    ) {
        self.readers.review((&self.queue, &mut self.pins), groups, retired, used);
    }

    /// Ends the pin of those readers if they have gone.
    pub(crate) fn release_readers(&mut self) {
        self.readers.release_if_gone(&self.queue);
    }

    /// Takes pinned space back from backups and readers, for a store that has no other. Returns
    /// whether that may bring any.
    pub(crate) fn revoke_pins(&mut self) -> bool {
        self.readers.revoke() | self.pins.revoke()
    }

    /// Takes on the cap of a superblock that was just published. A device is taken in at once.
    pub(crate) fn adopt_cap(&mut self, superblock: &Superblock) {
        if self.growth.set_cap(self.queue.geometry(), superblock) && !self.queue.geometry().growable
        {
            self.space.extend_to(self.growth.cap());
            self.mirrors.claim(&mut self.space);
        }
    }

    /// Releases extents as soon as no read and no backup can reach them.
    pub(crate) fn retire(&mut self, extents: Vec<Extent>) {
        self.retired.push_back((self.loads.next_id(), self.pins.hold(extents)));
        self.release_retired();
    }

    /// Whether space is on its way back by itself. What a running backup holds is not: that may
    /// take hours, or be waiting for the very thread that asks.
    pub(crate) fn has_retired(&self) -> bool {
        !self.retired.is_empty() || self.deallocation.is_in_flight() || self.pins.any_lapsed()
    }

    /// Notes that all free space holds nothing, also that which was never used.
    pub(crate) fn deallocate_all(&mut self) {
        self.space.free_runs().for_each(|run| self.deallocation.note(run));
    }

    /// Deallocates some freed space. `spare` bytes are not reserved, and as much as a growth would
    /// add stays at hand.
    pub(crate) fn deallocate(&mut self, spare: impl FnOnce(&Self) -> i64) {
        if self.deallocation.is_waiting() {
            let allowance = spare(self).saturating_sub_unsigned(self.growth.margin(&self.space));
            self.deallocation.start(&mut self.queue, &mut self.space, allowance.max(0) as u64);
        }
    }

    /// A file system may have given a hole's blocks away, so they come back only as a growth.
    pub(crate) fn finish_deallocation(&mut self) {
        let Some(extent) = self.deallocation.finish() else { return };
        if self.queue.geometry().growable {
            self.growth.add_hole(extent);
        } else {
            self.space.release(extent);
        }
    }

    /// Exchanges the account of the space with that of a later state of the same store.
    pub(crate) fn swap_space(&mut self, other: &mut Self) {
        mem::swap(&mut self.space, &mut other.space);
        mem::swap(&mut self.mirrors, &mut other.mirrors);
        mem::swap(&mut self.wal_parts, &mut other.wal_parts);
    }

    /// Bytes that hold records or metadata.
    pub(crate) fn used(&self) -> u64 {
        self.space.used() - self.mirrors.bytes() - self.wal_parts - self.deallocated()
    }

    /// Those of them that are retired or pinned, and those that are set aside.
    pub(crate) fn withheld(&self) -> (u64, u64) {
        let retired = self.retired.iter().flat_map(|retired| &retired.1);
        let set_aside = self.set_aside.iter().map(|place| place.length() as u64);
        (retired.map(|extent| extent.length).sum::<u64>() + self.pins.held(), set_aside.sum())
    }

    /// Bytes that the device was told hold nothing, and that cannot be allocated as they are.
    pub(crate) fn deallocated(&self) -> u64 {
        self.growth.in_holes() + self.deallocation.bytes_in_flight()
    }

    /// Whether freed space goes back to the file system by cutting the file's end off. A file that
    /// gets holes has no need of that.
    pub(crate) fn can_shrink(&self) -> bool {
        self.queue.geometry().growable && !self.deallocation.is_enabled()
    }

    /// Whether freed space is being deallocated.
    pub(crate) fn is_deallocating(&self) -> bool {
        self.deallocation.is_in_flight()
    }

    /// Gives up the free end of the area, down to `least` at most. No checkpoint may be running,
    /// and no growth. The file keeps its length until [`truncate`](Self::truncate).
    pub(crate) fn shrink_towards(&mut self, least: Address) {
        self.mirrors.release(&mut self.space);
        self.space.shrink_towards(least);
        self.mirrors.claim(&mut self.space);
    }

    /// Cuts the file off at the end of the area, which both superblocks must have by now.
    pub(crate) fn truncate(&mut self) {
        self.growth.truncate(&mut self.queue, self.space.area().end());
    }

    pub(crate) fn finish_truncation(&mut self, result: Result<(), IoError>) {
        self.growth.finish_truncation(result);
    }

    fn release_retired(&mut self) -> bool {
        let (oldest, before) = (self.loads.oldest_id(), self.retired.len());
        while let Some((_, extents)) = self.retired.pop_front_if(|(load, _)| *load <= oldest) {
            for extent in extents {
                self.space.release_place(&extent.into());
                if self.space.is_consistent() {
                    self.deallocation.note(extent);
                }
            }
        }
        self.retired.len() < before
    }

    pub(crate) fn wants_to_grow(&self) -> bool {
        self.growth.is_active()
    }

    /// Whether a growth is wanted and not yet submitted.
    pub(crate) fn is_about_to_grow(&self) -> bool {
        self.growth.is_wanted()
    }

    /// Moves growth and releases on. Returns whether the answer to a call for space has changed.
    pub(crate) fn advance(&mut self) -> Result<bool, IoError> {
        let unpinned = self.pins.take_lapsed().map(|held| self.retire(held)).is_some();
        let released = self.release_retired() || unpinned;
        if !self.space.is_consistent() {
            return Err(self.broken(
                "space was freed that was not in use; check the store with `barelog verify`",
            ));
        }
        let grown = self.growth.advance(&mut self.queue, &mut self.space, &*self.clock)?;
        if grown {
            self.mirrors.claim(&mut self.space);
        }
        Ok(grown || released)
    }

    /// The cause of a halt for an invariant that no longer holds.
    #[cold]
    pub(crate) fn broken(&self, why: &'static str) -> IoError {
        self.queue.error(Action::Write, Status::Invalid(why))
    }
}
