//! One pass over a store, in short steps.
//!
//! It holds no space: each step looks its next place up in the store as that is now, and space is
//! not reused under a read in flight.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, ready};

use barelog_nvme::{Extent, Frozen, IoError};
use barelog_segments::{Blob, Offset, PartitionId, Segment};

use super::Scrub;
use super::finding::{Finding, check_next};
use crate::checkpoint::Checkpoints;
use crate::format::superblock::{COPIES, Found, LENGTH, Superblock};
use crate::read::{Cursor, Reader, Reads};
use crate::storage::{Load, intact_copy};
use crate::token::Token;
use crate::{Damage, Error, Options, Part, Result};

/// The cost, in bytes, after which a step lets others have the core.
const STEP: u64 = 128 << 10;
/// What a record costs beyond its payload.
const RECORD_COST: u64 = 32;
const MOST_LISTED: usize = 10_000;
/// Its share for reads gives a read-ahead of one step.
const MEMORY_BUDGET: u64 = 8 << 20;

/// What a scrub borrows from an open store.
pub(crate) struct Context<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) checkpoints: &'a mut Checkpoints,
    /// Whether it may ask for repairs.
    pub(crate) writable: bool,
}

impl Context<'_> {
    fn checkpoint(&mut self) -> Option<Token> {
        self.writable.then(|| self.checkpoints.request(self.reader.writes, false))
    }
}

/// The reads of both copies of something.
type Pair = [Arc<Load>; 2];

enum Stage {
    Start,
    /// With the number of checkpoints so far.
    Superblocks(Pair, u64),
    /// The page at this place in the chain is next.
    NextPage(usize),
    Page(usize, Blob, Pair),
    NextPartition,
    /// The first segment that ends after this offset is next.
    NextIndex(PartitionId, Offset),
    Index(PartitionId, Segment, Pair),
    Records(Box<Cursor>),
    Checkpoint(Token),
}

pub(super) enum Advance {
    More,
    Done,
}

pub(super) struct Pass {
    pub(super) report: Scrub,
    stage: Stage,
    /// Those that are still to come.
    partitions: Vec<PartitionId>,
    /// Caches of its own, which begin empty, so it neither trusts nor evicts the readers'.
    reads: Reads,
    needs_repair: bool,
    cost: u64,
}

impl Pass {
    pub(super) fn new(context: &Context) -> Self {
        let (partitions, records, bytes, damage, unlisted_damage) = Default::default();
        let began = context.reader.storage.clock.now();
        let budget = MEMORY_BUDGET.min(context.reader.storage.options.memory_budget / 4);
        Self {
            report: Scrub { began, partitions, records, bytes, damage, unlisted_damage },
            stage: Stage::Start,
            partitions: context.reader.partitions.named().map(|(id, _)| id).collect(),
            reads: Reads::new(
                &context.reader.storage.queue,
                Options::default().memory_budget(budget).allotment(),
            ),
            needs_repair: false,
            cost: 0,
        }
    }

    /// About how many bytes were checked since the last call.
    pub(super) fn take_cost(&mut self) -> u64 {
        mem::take(&mut self.cost)
    }

    pub(super) fn step(&mut self, context: &mut Context) -> Poll<Result<Advance>> {
        self.stage = match &mut self.stage {
            Stage::Start if !context.checkpoints.is_idle() => Stage::NextPage(0),
            Stage::Start => {
                let [first, second] =
                    COPIES.map(|copy| context.reader.storage.load_superblock(copy));
                Stage::Superblocks([first?, second?], context.checkpoints.published())
            }
            &mut Stage::Superblocks(ref pair, published) => {
                let copies = ready!(both(pair));
                // A checkpoint may have torn what was read, and replaces both copies anyway.
                if context.checkpoints.is_idle() && context.checkpoints.published() == published {
                    self.check_superblocks(context, copies)?;
                }
                Stage::NextPage(0)
            }
            &mut Stage::NextPage(index) => {
                match context.checkpoints.current().chain.pages().get(index) {
                    Some(page) => {
                        let page = page.clone();
                        let pair = self.load(context, &page)?;
                        Stage::Page(index, page, pair)
                    }
                    None => {
                        // The next open needs these, so their repair does not wait for the records.
                        // If it fails, the one at the end says so.
                        let _ = self.needs_repair.then(|| context.checkpoint());
                        Stage::NextPartition
                    }
                }
            }
            &mut Stage::Page(index, ref page, ref pair) => {
                if let Some(damage) = check_blob(context, page, ready!(both(pair)), Part::Catalog)?
                {
                    // The whole catalog is in memory, so even the loss of both copies is mended.
                    context.checkpoints.repair_catalog();
                    self.needs_repair = true;
                    self.note(damage);
                }
                Stage::NextPage(index + 1)
            }
            Stage::NextPartition => match self.partitions.pop() {
                Some(id) => {
                    self.report.partitions += 1;
                    Stage::NextIndex(id, Offset(0))
                }
                // The WAL is not read. A checkpoint writes what it holds from memory, and ends
                // the need for it.
                None if self.needs_repair || context.reader.partitions.has_changes() => {
                    match context.checkpoint() {
                        Some(token) => Stage::Checkpoint(token),
                        None => return Poll::Ready(Ok(Advance::Done)),
                    }
                }
                None => return Poll::Ready(Ok(Advance::Done)),
            },
            &mut Stage::NextIndex(id, after) => self.next_index(context, id, after)?,
            &mut Stage::Index(id, ref segment, ref pair) => {
                let damage = check_blob(context, &segment.spans, ready!(both(pair)), Part::Index)?;
                let segment = segment.clone();
                // The loss of both copies is reported with the records.
                if let Some(damage) = damage.filter(|damage| damage.redundant)
                    && let Some(partition) = context.reader.partitions.get(id)
                {
                    self.note(damage.of(&partition.name, &segment.offsets));
                    context.reader.reads.indexes().note_lost_copy(id, &segment);
                    self.needs_repair = true;
                }
                Stage::NextIndex(id, segment.offsets.end)
            }
            Stage::Records(_) => {
                return self.check_records(context).map_ok(|()| Advance::More);
            }
            Stage::Checkpoint(token) => {
                let Some(outcome) = token.outcome() else { return Poll::Pending };
                if let Err(error) = outcome {
                    tracing::warn!(%error, "what the scrub found is not repaired yet");
                }
                return Poll::Ready(Ok(Advance::Done));
            }
        };
        Poll::Ready(Ok(Advance::More))
    }

    fn load(&mut self, context: &mut Context, blob: &Blob) -> Result<Pair> {
        self.cost += Blob::space_for(&context.reader.storage.format, blob.copies[0].length());
        Ok([
            context.reader.storage.load(&blob.copies[0])?,
            context.reader.storage.load(&blob.copies[1])?,
        ])
    }

    fn check_superblocks(&mut self, context: &mut Context, copies: Copies) -> Result<()> {
        // After a crash one copy may be a step behind, until a writable open.
        let current = context.checkpoints.current().superblocks.current().sequence;
        let mut bad = Vec::new();
        for (copy, read) in copies.into_iter().enumerate() {
            let key = context.reader.storage.options.key.as_ref();
            match read.map(|block| Superblock::decode(COPIES[copy], &block).unlock(key)) {
                // A change of the key was cut short.
                Ok(Err(_)) if !context.writable => {}
                Ok(Ok(Found::Valid(found))) if !context.writable || found.sequence == current => {}
                Err(error) if error.status.is_device_wide() => return Err(Error::Io(error)),
                // The last is written first, and one that could not be read may yet be good.
                Err(_) => bad.insert(0, copy),
                Ok(_) => bad.push(copy),
            }
        }
        for &copy in &bad {
            context.checkpoints.repair_superblock(copy);
            self.needs_repair = true;
            let damage = Damage::new(Part::Superblock, Extent::new(COPIES[copy], LENGTH as u64));
            self.note(if bad.len() < COPIES.len() { damage.with_intact_copy() } else { damage });
        }
        Ok(())
    }

    /// Starts on the partition's next index, or else on its records up to their present end.
    fn next_index(
        &mut self,
        context: &mut Context,
        id: PartitionId,
        after: Offset,
    ) -> Result<Stage> {
        let Some(partition) = context.reader.partitions.get(id) else {
            return Ok(Stage::NextPartition);
        };
        let segment = partition.stored.as_ref().and_then(|stored| stored.index.segment_of(after));
        let Some(segment) = segment.cloned() else {
            self.cost += context.reader.storage.format.block();
            let cursor = Cursor::new(context.reader.handle(id), ..partition.durable.next.0);
            return Ok(Stage::Records(Box::new(cursor)));
        };
        let pair = self.load(context, &segment.spans)?;
        Ok(Stage::Index(id, segment, pair))
    }

    fn check_records(&mut self, context: &mut Context) -> Poll<Result<()>> {
        while self.cost < STEP
            && let Stage::Records(cursor) = &mut self.stage
        {
            let Reader { partitions, writes, storage, open, .. } = &mut context.reader;
            let mut reader =
                Reader { reads: &mut self.reads, partitions, writes, storage, open: *open };
            match ready!(check_next(&mut reader, cursor)) {
                Ok(Finding::Intact { length, .. }) => {
                    self.report.records += 1;
                    self.report.bytes += length;
                    self.cost += length + RECORD_COST;
                }
                Ok(Finding::Damage(damage)) => {
                    self.cost += context.reader.storage.format.block();
                    self.note(damage);
                }
                Ok(Finding::Lost(_)) => self.cost += RECORD_COST,
                Ok(Finding::End) | Err(Error::StaleHandle) => self.stage = Stage::NextPartition,
                // It goes on from where it was, with what is there now.
                Err(Error::Trimmed { first, .. }) => **cursor = cursor.renewed(first),
                Err(Error::Truncated) => **cursor = cursor.renewed(0),
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn note(&mut self, damage: Damage) {
        match damage.redundant {
            true => tracing::warn!(%damage, "the scrub found damage"),
            false => tracing::error!(%damage, "the scrub found damage"),
        }
        match self.report.damage.len() < MOST_LISTED {
            true => self.report.damage.push(damage),
            false => self.report.unlisted_damage += 1,
        }
    }
}

type Copies = [Result<Frozen, IoError>; 2];

fn both([first, second]: &Pair) -> Poll<Copies> {
    Poll::Ready([ready!(first.poll()).clone(), ready!(second.poll()).clone()])
}

fn check_blob(
    context: &Context,
    blob: &Blob,
    copies: Copies,
    part: Part,
) -> Result<Option<Damage>> {
    let mut damaged = Vec::new();
    match intact_copy(&context.reader.storage.format, blob, copies, part, &mut damaged) {
        Ok(_) => Ok(damaged.pop()),
        Err(Error::Damaged(damage)) => Ok(Some(*damage)),
        Err(Error::Io(cause)) if !cause.status.is_device_wide() => {
            Ok(Some(Damage::new(part, cause.extent)))
        }
        Err(error) => Err(error),
    }
}
