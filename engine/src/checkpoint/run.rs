//! One try at writing a cut out, stage by stage.

use std::mem;

use barelog_nvme::{Action, Extent, IoError, Pool, Verdict};
use barelog_segments::{PartitionId, Unproven};
use barelog_wal::OpenId;

use super::catalog::{CatalogWriter, Edits};
use super::current::Current;
use super::cut::{Context, Cut};
use super::moves::{Moved, Moving};
use super::output::{Output, Sink, Stop, ready};
use super::records::Packing;
use super::revision::{Dropped, Revision};
use super::segments::{Narrowing, make_segments};
use super::superblocks::{Published, Publishing};
use crate::Error;
use crate::format::catalog::Record;
use crate::format::superblock::Superblock;
use crate::partition::Partitions;

/// How many partitions a stage looks at before it lets others have the core.
const PARTITIONS_PER_STEP: usize = 256;

enum Stage {
    /// Sorts each frozen layer into what stays and what goes.
    Sort,
    /// Does the same for the stored segments that a trim, truncation or deletion reaches.
    Narrow(Narrowing),
    /// Writes the small records.
    Pack(Box<Packing>),
    /// Moves what a compaction has chosen.
    Move(Box<Moving>),
    /// Writes the indexes of new segments. The revisions are in reverse order.
    Index,
    /// Writes the catalog.
    List(CatalogWriter),
    /// Waits for the one barrier over all of that.
    Prove(CatalogWriter),
    /// Writes and proves the superblock's copies.
    Publish(CatalogWriter, Box<Publishing>),
    /// Waits for the writes in flight, so that their space can be given back.
    RollBack(Error),
}

pub(super) struct Run {
    stage: Stage,
    output: Output,
    revisions: Vec<Revision>,
    dropped: Dropped,
    edits: Edits,
    pub(super) moved: Moved,
}

/// A checkpoint that is on the device, and not yet in memory.
pub(super) struct Publication {
    published: Published,
    catalog: CatalogWriter,
    edits: Edits,
    unpublished: Vec<Extent>,
    partitions: Vec<PartitionId>,
}

impl Run {
    pub(super) fn new() -> Self {
        let (output, revisions, dropped, edits) = Default::default();
        Self { stage: Stage::Sort, output, revisions, dropped, edits, moved: Moved::default() }
    }

    pub(super) fn writes_in_flight(&self) -> usize {
        self.output.in_flight
    }

    pub(super) fn finish_write(&mut self, result: Result<(), IoError>) {
        self.output.finish_write(result);
    }

    pub(super) fn advance(
        &mut self,
        cut: &Cut,
        current: &mut Current,
        open: OpenId,
        pool: &mut Pool,
        context: &mut Context,
    ) -> Result<Publication, Stop> {
        if let Some(error) = self.output.failure.take() {
            self.stage = Stage::RollBack(Error::Io(error));
        }
        loop {
            if let Stage::RollBack(error) = &self.stage {
                if self.output.in_flight > 0 {
                    return Err(Stop::Wait);
                }
                self.output.roll_back(context.storage);
                return Err(Stop::Fail(error.clone()));
            }
            match self.step(cut, current, open, pool, context) {
                Ok(None) => {}
                Ok(Some(publication)) => return Ok(publication),
                Err(Stop::Fail(error)) => self.stage = Stage::RollBack(error),
                Err(other) => return Err(other),
            }
        }
    }

    /// Finishes the stage at hand, or says why not.
    fn step(
        &mut self,
        cut: &Cut,
        current: &Current,
        open: OpenId,
        pool: &mut Pool,
        context: &mut Context,
    ) -> Result<Option<Publication>, Stop> {
        let Self { stage, output, revisions, dropped, edits, moved } = self;
        let Context { storage, partitions, writes, indexes } = context;
        let sink = &mut Sink { output, storage, budget: writes.budget(), pool };
        match stage {
            Stage::Sort => {
                for &id in cut.partitions[revisions.len()..].iter().take(PARTITIONS_PER_STEP) {
                    revisions.push(Revision::new(
                        id,
                        &partitions[id],
                        &mut sink.output.draft,
                        dropped,
                    ));
                }
                yield_unless(revisions.len() == cut.partitions.len())?;
                *stage = Stage::Narrow(Narrowing::new(revisions, partitions, indexes));
            }
            Stage::Narrow(narrowing) => {
                narrowing.advance((revisions, dropped), (partitions, indexes), sink)?;
                *stage = Stage::Pack(Box::new(Packing::new(cut, sink)));
            }
            Stage::Pack(packing) => {
                packing.advance(revisions, dropped, partitions, sink)?;
                *stage = Stage::Move(Box::default());
            }
            Stage::Move(moving) => {
                if let Some(moves) = &cut.moves {
                    moving.advance(moves, (revisions, dropped), (partitions, indexes), sink)?;
                    *moved = moving.done.clone();
                }
                revisions.reverse();
                *stage = Stage::Index;
            }
            Stage::Index => {
                for _ in 0..PARTITIONS_PER_STEP {
                    let Some(revision) = revisions.last_mut() else { break };
                    make_segments(revision, partitions, sink)?;
                    let partition = &partitions[revision.id];
                    edits.records.extend(
                        revisions.pop().and_then(|revision| revision.into_record(partition)),
                    );
                }
                yield_unless(revisions.is_empty())?;
                edits.used = sink.output.draft.named().clone();
                edits.released = mem::take(&mut dropped.published);
                *stage = Stage::List(CatalogWriter::new(current, edits, partitions, sink));
            }
            Stage::List(catalog) => {
                catalog.advance(current, edits, partitions, sink)?;
                *stage = Stage::Prove(mem::take(catalog));
            }
            Stage::Prove(catalog) => {
                let proof = match sink
                    .output
                    .barrier
                    .take()
                    .map(|barrier| sink.storage.queue.prove(barrier))
                {
                    None => None,
                    Some(Verdict::Proven(proof)) => Some(proof),
                    Some(Verdict::Pending(barrier)) => {
                        sink.output.barrier = Some(barrier);
                        return Err(Stop::Wait);
                    }
                    Some(Verdict::Failed(error))
                        if error.action == Action::Write && !error.status.is_device_wide() =>
                    {
                        return Err(Error::Io(error).into());
                    }
                    Some(Verdict::Failed(error)) => return Err(Stop::Halt(error)),
                };
                let mut draft = mem::take(&mut sink.output.draft);
                cut.attested.iter().for_each(|place| draft.attest(place));
                let unproven =
                    |Unproven(gap)| {
                        tracing::error!("{}", Error::Unproven(gap.start.0..gap.end().0));
                        Stop::Halt(sink.storage.broken(
                            "a bug in barelog: a checkpoint names bytes that no proof covers",
                        ))
                    };
                let proven = draft.prove(cut.proofs.iter().chain(&proof)).map_err(unproven)?;
                let mut next = Superblock {
                    size: sink.storage.space.area().end().0,
                    max_size: current.max_size,
                    open,
                    wal: cut.mark,
                    handover: None,
                    closed: cut.closes,
                    next_partition: partitions.next_id,
                    catalog: catalog.chain.pages().last().cloned(),
                    ..current.superblocks.current().clone()
                };
                current.wal_size.apply(&mut next, writes.log());
                let publishing =
                    current.superblocks.begin(next, proven, storage.mirrors.addresses(), pool)?;
                *stage = Stage::Publish(mem::take(catalog), Box::new(publishing));
            }
            Stage::Publish(catalog, publishing) => {
                let published =
                    ready(publishing.advance(&mut sink.storage.queue).map_err(Stop::Halt)?)?;
                let (catalog, edits, unpublished) =
                    (mem::take(catalog), mem::take(edits), mem::take(&mut dropped.unpublished));
                return Ok(Some(Publication {
                    published,
                    catalog,
                    edits,
                    unpublished,
                    partitions: cut.partitions.clone(),
                }));
            }
            Stage::RollBack(_) => {}
        }
        Ok(None)
    }
}

fn yield_unless(done: bool) -> Result<(), Stop> {
    if done { Ok(()) } else { Err(Stop::Yield) }
}

impl Publication {
    /// Makes it the current checkpoint, and returns the extents that nothing names any more.
    pub(super) fn adopt(self, current: &mut Current, partitions: &mut Partitions) -> Vec<Extent> {
        let Self { published, catalog, edits, unpublished: mut retired, partitions: changed } =
            self;
        current.superblocks.adopt(published);
        let old = mem::replace(&mut current.chain, catalog.chain);
        if catalog.is_snapshot {
            retired.extend(old.extents());
            current.needs_snapshot = false;
        }
        edits.apply_to(&mut current.usage);
        retired.extend(edits.released.extents());
        for record in edits.records {
            if let Record::Partition(id, edit) = record {
                partitions[id].stored.get_or_insert_default().apply(edit);
            }
        }
        partitions.thaw(changed);
        retired
    }
}
