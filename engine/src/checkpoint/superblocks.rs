//! Writes the two copies of the superblock, one after the other, and then its mirrors.

use std::mem;
use std::task::Poll;
use std::time::Duration;

use barelog_nvme::{Action, Address, Barrier, Command, IoError, Pool, Priority, Queue, Verdict};
use barelog_segments::{Draft, Proven};

use crate::error::system;
use crate::format::superblock::{COPIES, Superblock};
use crate::storage::Storage;
use crate::{Error, Result};

/// The current superblock, and the order in which its copies may be overwritten.
pub(crate) struct Superblocks {
    current: Superblock,
    /// The copy to write first: while it is torn, the other must do.
    first: usize,
    /// Whether the medium may hold nothing valid there.
    first_is_invalid: bool,
    /// Checkpoints leave the copies alone, so the device goes on showing what it held before.
    withheld: bool,
}

/// A superblock on its way to both copies.
pub(super) struct Publishing {
    superblock: Superblock,
    /// The writes that have yet to start, last first.
    writes: Vec<Command>,
    /// The writes of the mirrors, which go together once both copies are proven.
    mirrors: Vec<Command>,
    barrier: Option<Barrier>,
}

/// Evidence that both copies of the superblock are the new one. A mirror may still be older, since no
/// open reads one. Releasing anything takes this.
pub(super) struct Published(Superblock);

impl Superblocks {
    /// For a device with no valid copy.
    pub(crate) fn fresh(current: Superblock) -> Self {
        Self { current, first: 0, first_is_invalid: true, withheld: false }
    }

    /// For a store that no open is to find until it is [revealed](Self::reveal).
    pub(crate) fn withheld(current: Superblock) -> Self {
        Self { current, first: 0, first_is_invalid: false, withheld: true }
    }

    /// Writes the superblock that was withheld.
    pub(crate) fn reveal(&mut self, storage: &mut Storage, pool: &mut Pool) -> Result<()> {
        self.withheld = false;
        self.publish_now(
            self.current.clone(),
            storage.mirrors.addresses(),
            &mut storage.queue,
            pool,
        )
    }

    /// Has a copy that was found damaged written first. No publication may be under way.
    pub(crate) fn distrust(&mut self, copy: usize) {
        (self.first, self.first_is_invalid) = (copy, true);
    }

    /// Changes the superblock before an open, whose first publication then makes that durable.
    pub(crate) fn edit<T>(&mut self, change: impl FnOnce(&mut Superblock) -> T) -> T {
        change(&mut self.current)
    }

    /// Takes the newest of the valid copies.
    pub(crate) fn choose(copies: [Option<Superblock>; 2]) -> Option<Self> {
        let sequences = copies.each_ref().map(|copy| copy.as_ref().map(|copy| copy.sequence));
        let newest = usize::from(sequences[1] > sequences[0]);
        let other = sequences[1 - newest];
        let current = copies.into_iter().nth(newest)??;
        // The next write must spare the copy that is surely on the medium. That is the newest, unless
        // it replaced an invalid one and its twin never followed: then a cache may be all that has it.
        let maybe_only_cached =
            current.over_invalid && other.is_some_and(|older| older < current.sequence);
        let first = if maybe_only_cached { newest } else { 1 - newest };
        let first_is_invalid = maybe_only_cached || other.is_none();
        Some(Self { current, first, first_is_invalid, withheld: false })
    }

    pub(crate) fn current(&self) -> &Superblock {
        &self.current
    }

    /// Prepares to publish `next`, all of whose new extents are proven.
    pub(super) fn begin(
        &self,
        mut next: Superblock,
        _: Proven,
        mirrors: &[Address],
        pool: &mut Pool,
    ) -> Result<Publishing> {
        next.sequence = self.current.sequence + 1;
        if next.is_used_up() {
            return Err(Error::Unsuitable(
                "a counter in the store's superblock is used up; what the store holds is safe; \
                 copy it to a new one with `barelog salvage`"
                    .into(),
            ));
        }
        if self.withheld {
            let (writes, mirrors, barrier) = Default::default();
            return Ok(Publishing { superblock: next, writes, mirrors, barrier });
        }
        let mut write = |address: Address, over_invalid| {
            let mut block = pool.take_past_limit(next.block_size as usize).map_err(system)?;
            Superblock { over_invalid, ..next.clone() }.encode(address, &mut block);
            Ok::<_, Error>(Command::write(address, block).in_clear())
        };
        let writes = vec![
            write(COPIES[1 - self.first], false)?.durable(),
            write(COPIES[self.first], self.first_is_invalid)?.durable(),
        ];
        let mirrors =
            mirrors.iter().map(|&address| write(address, false)).collect::<Result<_>>()?;
        Ok(Publishing { superblock: next, writes, mirrors, barrier: None })
    }

    pub(super) fn adopt(&mut self, published: Published) {
        (self.current, self.first_is_invalid) = (published.0, false);
    }

    /// The first publication of an open. A kill may have left a copy in the cache, where a power cut
    /// could tear it together with the one that is written next, so this flushes first.
    pub(crate) fn republish(
        &mut self,
        next: Superblock,
        mirrors: &[Address],
        queue: &mut Queue,
        pool: &mut Pool,
    ) -> Result<()> {
        if queue.geometry().volatile_cache {
            queue.run(Command::flush()).map_err(Error::Io)?;
        }
        self.publish_now(next, mirrors, queue, pool)
    }

    /// Publishes a superblock that names nothing new and waits for it, when a store is made or opened.
    pub(crate) fn publish_now(
        &mut self,
        next: Superblock,
        mirrors: &[Address],
        queue: &mut Queue,
        pool: &mut Pool,
    ) -> Result<()> {
        let nothing = Draft::default().prove([]).expect("an empty draft names nothing unproven");
        let mut publishing = self.begin(next, nothing, mirrors, pool)?;
        loop {
            if let Poll::Ready(published) = publishing.advance(queue).map_err(Error::Io)? {
                self.adopt(published);
                return Ok(());
            }
            queue.wait(Duration::MAX);
            queue.discard_completions();
        }
    }
}

impl Publishing {
    /// Starts each write when the one before is proven.
    pub(super) fn advance(&mut self, queue: &mut Queue) -> Result<Poll<Published>, IoError> {
        match self.barrier.take().map(|barrier| queue.prove(barrier)) {
            Some(Verdict::Pending(barrier)) => {
                self.barrier = Some(barrier);
                return Ok(Poll::Pending);
            }
            // Only mirrors are plain writes. A bad block under one must not stop the store.
            Some(Verdict::Failed(error))
                if error.action == Action::Write && !error.status.is_device_wide() =>
            {
                tracing::warn!(%error, "a mirror of the superblock is out of date");
            }
            Some(Verdict::Failed(error)) => return Err(error),
            Some(Verdict::Proven(_)) | None => {}
        }
        let writes =
            self.writes.pop().map_or_else(|| mem::take(&mut self.mirrors), |copy| vec![copy]);
        if writes.is_empty() {
            return Ok(Poll::Ready(Published(self.superblock.clone())));
        }
        let barrier = self.barrier.insert(queue.barrier(Priority::Normal));
        for write in writes {
            queue.submit(write.under(barrier));
        }
        Ok(Poll::Pending)
    }
}
