//! Loads one consistent state of a store that may be changing.

use std::time::Duration;

use barelog_nvme::{Pool, Queue};
use barelog_wal::{Group, GroupSequence, OpenId, Replay, Tail};

use crate::format::superblock::Superblock;
use crate::open::{self, Contents, Opened, replay_error, survey};
use crate::storage::set_cipher;
use crate::{Error, Options, Part, Recovery, Result};

/// How long a view waits for a watermark over the groups that it finds. A seal comes after 100 ms,
/// and an owner that is still recovering takes longer.
const SETTLES_WITHIN: Duration = Duration::from_secs(1);
const SETTLE_INTERVAL: Duration = Duration::from_millis(5);

/// A store as it was at one moment.
pub(super) struct View {
    pub(super) opened: Opened,
    /// The superblock's copies that it is from.
    pub(super) copies: Contents,
    /// The groups that were replayed into it.
    pub(super) groups: Vec<Group>,
    /// Where the owner's next groups will come. There is none for a store without an owner.
    pub(super) tail: Option<Tail>,
}

/// What a view must hold.
#[derive(Clone, Copy)]
pub(super) enum Freshness {
    /// All that was acknowledged before the call.
    Settled,
    /// What is confirmed now, and the groups of this open before this one, which were served already.
    After(OpenId, GroupSequence),
}

/// The queue through which a reader watches the superblock and the WAL.
pub(super) struct Probe {
    pub(super) queue: Queue,
    pub(super) pool: Pool,
    pub(super) options: Options,
    /// Set by the first view, as is the queue's cipher.
    store_id: Option<u128>,
}

impl Probe {
    pub(super) fn new(queue: Queue, options: &Options) -> Self {
        let pool = queue.pool(options.allotment().writes);
        Self { queue, pool, options: options.clone().read_only(true), store_id: None }
    }

    /// Whether the superblock is still what a view was loaded from. If so, nothing that the view
    /// names has been reused.
    pub(super) fn is_unchanged(&mut self, copies: &Contents) -> bool {
        copies.is_current(&mut self.queue)
    }

    /// Loads a view, again and again if the owner gets in the way.
    pub(super) fn view(&mut self, freshness: Freshness) -> Result<View> {
        let clock = self.queue.clock();
        let (deadline, mut first) =
            (clock.elapsed().saturating_add(self.options.device.timeout), None);
        loop {
            self.queue.measure();
            let copies = survey(&mut self.queue)?;
            // An owner that is gone by now wrote nothing under this superblock that is still to land.
            let has_owner = self.queue.has_writer();
            let loaded = self.load(&copies, has_owner, freshness);
            if has_owner && !self.queue.has_writer() {
                // What it acknowledged last has no watermark, and counts now.
            } else if self.is_unchanged(&copies) {
                return loaded;
            } else if let Ok(view) = loaded {
                let sequence = view.superblock().sequence;
                // A checkpoint that began after this call holds all that came before it.
                let is_recent = sequence >= *first.get_or_insert(sequence) + 2;
                if view.opened.recovery.damaged_copies.is_empty()
                    && (is_recent || self.is_whole(&view)?)
                {
                    return Ok(view);
                }
            }
            if clock.elapsed() > deadline {
                return Err(Error::Overtaken);
            }
        }
    }

    /// Whether a view's chain of groups ends where the owner had got to, and not where it had begun
    /// to overwrite them.
    fn is_whole(&mut self, view: &View) -> Result<bool> {
        let now = open::superblocks(
            survey(&mut self.queue)?,
            &self.queue,
            &self.options,
            &mut Vec::new(),
        );
        Ok(now.is_ok_and(|now| now.current().wal.sequence <= view.opened.writes.proven().sequence))
    }

    fn load(&mut self, copies: &Contents, has_owner: bool, freshness: Freshness) -> Result<View> {
        let mut recovery = Recovery { beside_owner: has_owner, ..Recovery::default() };
        let superblocks = open::superblocks(
            copies.clone(),
            &self.queue,
            &self.options,
            &mut recovery.damaged_copies,
        )?;
        let superblock = superblocks.current();
        self.recognize(superblock)?;
        self.queue.measure();
        open::check_size(superblock, &self.queue)?;
        // The WAL is read before the catalog, because it is overwritten sooner.
        let mut tail = None;
        let wal = if has_owner && !superblock.closed {
            let tail = tail.insert(self.read_tail(superblock, copies, freshness)?);
            Replay { groups: tail.take(), watermark: tail.watermark(), ..Replay::default() }
        } else {
            open::read_wal(superblock, &mut self.queue, &mut self.pool)?
        };
        let (mut groups, mut queue) = (wal.groups.clone(), self.queue.add_queue()?);
        queue.measure();
        let mut opened =
            open::open_with_wal(queue, (superblocks, Some(wal)), recovery, &self.options)?;
        groups.truncate(opened.recovery.groups as usize);
        opened.notes.splice(..0, self.queue.notes().iter().cloned());
        Ok(View { opened, copies: copies.clone(), groups, tail })
    }

    /// Fails if the device holds another store than at the first view.
    fn recognize(&mut self, superblock: &Superblock) -> Result<()> {
        if self.store_id.is_none() {
            set_cipher(&mut self.queue, superblock, &self.options);
        }
        if *self.store_id.get_or_insert(superblock.store_id) != superblock.store_id {
            return Err(Error::Unsuitable(
                "another store has taken its place; open it again".into(),
            ));
        }
        Ok(())
    }

    fn read_tail(
        &mut self,
        superblock: &Superblock,
        copies: &Contents,
        freshness: Freshness,
    ) -> Result<Tail> {
        let Superblock { open, wal, ref handover, .. } = *superblock;
        let mut tail = Tail::new(superblock.ring(), open, wal, handover.clone());
        self.read_on(&mut tail, superblock)?;
        match freshness {
            Freshness::After(served_by, end) if served_by == open => tail.confirm(end),
            Freshness::After(..) => {}
            Freshness::Settled => self.settle(&mut tail, superblock, copies)?,
        }
        Ok(tail)
    }

    pub(super) fn read_on(&mut self, tail: &mut Tail, superblock: &Superblock) -> Result<()> {
        tail.read(&mut self.queue, &mut self.pool)
            .map_err(|error| replay_error(&superblock.ring(), error))
    }

    /// Waits until the groups so far are confirmed, and makes sure that they are all there are.
    fn settle(
        &mut self,
        tail: &mut Tail,
        superblock: &Superblock,
        copies: &Contents,
    ) -> Result<()> {
        let (clock, first_end, awaited) = (self.queue.clock(), tail.end(), tail.unconfirmed_end());
        let deadline = clock.elapsed() + SETTLES_WITHIN;
        while awaited > Some(tail.watermark()) && clock.elapsed() < deadline {
            if !self.queue.has_writer() || !self.is_unchanged(copies) {
                return Err(Error::Overtaken);
            }
            self.queue.wait(SETTLE_INTERVAL);
            self.read_on(tail, superblock)?;
        }
        if tail.end() != first_end {
            return Ok(());
        }
        // The chain may have stopped at a damaged group. A replay says so too if the owner has
        // merely gone on while it searched, but then the chain goes on as well.
        match open::read_wal(superblock, &mut self.queue, &mut self.pool) {
            Err(Error::Damaged(damage)) if damage.part == Part::Wal => {
                self.read_on(tail, superblock)?;
                if tail.end() == first_end { Err(Error::Damaged(damage)) } else { Ok(()) }
            }
            searched => searched.map(drop),
        }
    }
}

impl View {
    pub(super) fn superblock(&self) -> &Superblock {
        self.opened.checkpoints.current().superblocks.current()
    }
}
