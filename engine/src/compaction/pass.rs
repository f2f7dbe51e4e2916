//! One compaction, stage by stage: first the gaps between records, and then the end of the file.

use std::sync::Arc;
use std::task::{Poll, ready};

use barelog_nvme::{Address, Extent};
use barelog_segments::Usage;

use super::search::Search;
use super::victims::sparse_runs;
use crate::Result;
use crate::checkpoint::{Checkpoints, Moves, SpanList};
use crate::format::superblock::SMALLEST_AREA_BLOCKS;
use crate::partition::Partitions;
use crate::read::Indexes;
use crate::storage::{Storage, growth_step};
use crate::token::Token;
use crate::write::Writes;

/// How many lists one checkpoint is given.
const LISTS_PER_CHECKPOINT: usize = 1024;
/// How often the end of a file is cleared. What was still in the WAL, or in a segment that a trim
/// was changing, moves the second time.
const ROUNDS_AT_END: u32 = 3;
/// A close moves nothing in a store that holds more than this.
const MOST_AT_CLOSE: u64 = 64 << 20;

/// What a compaction borrows from an open store.
pub(crate) struct Context<'a> {
    pub(crate) storage: &'a mut Storage,
    pub(crate) partitions: &'a Partitions,
    pub(crate) writes: &'a Writes,
    pub(crate) checkpoints: &'a mut Checkpoints,
    pub(crate) indexes: &'a mut Indexes,
}

/// Why a pass runs, which decides how much it moves for a byte that it wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    Background {
        shortens: bool,
    },
    /// A submission lacks space.
    ForSpace,
    /// A caller has asked for it.
    Thorough,
    /// The store is closing, and its file is far too long.
    Closing,
}

impl Effort {
    pub(super) fn shortens(self) -> bool {
        matches!(self, Self::Background { shortens: true } | Self::Thorough | Self::Closing)
    }
}

enum Stage {
    Start,
    /// It waits for a checkpoint, and then goes on with the other stage.
    Checkpoint(Token, Box<Stage>),
    /// The gaps from this address on are next, with victims of at most this many bytes.
    Gaps(Address, u64),
    /// The end of the file is next, for this round.
    End(u32),
    /// After the moves that this finds comes the other stage. If they need more space than there is,
    /// the gaps from this address on are tried again with half the bytes.
    Search(Search, Box<Stage>, Option<(Address, u64)>),
    /// A checkpoint has the first of these lists.
    Move(Moves, Box<Stage>),
    Shrink,
    Truncate,
    Done,
}

pub(super) struct Pass {
    pub(super) effort: Effort,
    stage: Stage,
}

/// The free bytes that a file could give up, with its WAL's parts, and still have those that a
/// growth would bring.
pub(super) fn surplus(storage: &Storage, spare: i64) -> u64 {
    let free = spare.max(0) as u64 + storage.wal_parts;
    free.saturating_sub(growth_step(storage.space.area().length.saturating_sub(free)))
}

impl Pass {
    pub(super) fn new(effort: Effort) -> Self {
        Self { effort, stage: Stage::Start }
    }

    /// Does a bounded amount of work, and returns whether the pass is over.
    pub(super) fn step(&mut self, context: &mut Context) -> Poll<Result<bool>> {
        let Context { storage, partitions, writes, checkpoints, indexes } = context;
        let (area, spare) = (storage.space.area(), writes.spare(storage).max(0) as u64);
        let take = |stage: &mut Stage| std::mem::replace(stage, Stage::Done);
        self.stage = match &mut self.stage {
            Stage::Start => {
                let shortens = self.effort.shortens() && storage.can_shrink();
                storage.space.fill_from_start(shortens);
                if self.effort.shortens() && storage.queue.geometry().growable {
                    storage.deallocate_all();
                }
                checkpoints.shrink_wal(
                    shortens
                        && (self.effort == Effort::Thorough
                            || storage.wal_parts > storage.used() / 4),
                );
                let next = match self.effort {
                    Effort::Closing => Stage::End(0),
                    _ => Stage::Gaps(area.start, u64::MAX),
                };
                Stage::Checkpoint(checkpoints.request(writes, false), Box::new(next))
            }
            Stage::Checkpoint(token, next) => {
                ready!(token.outcome().map_or(Poll::Pending, Poll::Ready))?;
                take(next)
            }
            &mut Stage::Gaps(from, most) => {
                let ratio = if matches!(self.effort, Effort::Background { .. }) { 2 } else { 16 };
                let budget = most.min(spare / 2).min((area.length / 16).max(64 << 20));
                let (victims, rest) = sparse_runs(&storage.space, from, ratio, budget);
                let next =
                    rest.map_or(Stage::End(0), |from| Stage::Gaps(from, most.saturating_mul(2)));
                let bytes: u64 = victims.extents().map(|run| run.length).sum();
                let retry = victims.extents().nth(1).map(|_| (from, bytes / 2));
                search(victims, false, partitions, next, retry)
            }
            Stage::End(_) if !self.effort.shortens() => Stage::Done,
            // Freed space goes back as holes, each of which the next poll starts.
            Stage::End(_) if storage.is_deallocating() && storage.queue.geometry().growable => {
                return Poll::Pending;
            }
            Stage::End(_) if !storage.can_shrink() => Stage::Done,
            &mut Stage::End(round) => {
                let end = Extent::between(self.least_end(storage, spare), area.end());
                let moves = round < ROUNDS_AT_END
                    && end.length > 0
                    && (self.effort != Effort::Closing || storage.used() <= MOST_AT_CLOSE);
                let current = checkpoints.current();
                if moves
                    && current.chain.extents().any(|page| page.overlaps(end))
                    && !current.usage.overlaps(end)
                {
                    checkpoints.repair_catalog();
                    Stage::Checkpoint(
                        checkpoints.request(writes, false),
                        Box::new(Stage::End(round + 1)),
                    )
                } else if moves && current.usage.overlaps(end) {
                    checkpoints.repair_catalog();
                    search(Usage::from_iter([end]), true, partitions, Stage::End(round + 1), None)
                } else {
                    Stage::Shrink
                }
            }
            Stage::Search(search, next, retry) => {
                match (ready!(search.step(partitions, indexes, storage))?, *retry) {
                    (false, _) => return Poll::Ready(Ok(false)),
                    (true, Some((from, most))) if search.space > spare => Stage::Gaps(from, most),
                    (true, _) => start_moves(search.moves.clone(), take(next), checkpoints),
                }
            }
            Stage::Move(moves, next) => {
                let moved = ready!(checkpoints.take_moved().map_or(Poll::Pending, Poll::Ready))?;
                moves.lists.drain(..moved.lists);
                moves.from = moved.from;
                start_moves(moves.clone(), take(next), checkpoints)
            }
            Stage::Shrink if !checkpoints.is_idle() || storage.wants_to_grow() => {
                checkpoints.check_failures()?;
                return Poll::Pending;
            }
            Stage::Shrink => {
                storage.shrink_towards(self.least_end(storage, spare));
                Stage::Checkpoint(checkpoints.request(writes, false), Box::new(Stage::Truncate))
            }
            Stage::Truncate => {
                storage.truncate();
                Stage::Done
            }
            Stage::Done if storage.wants_to_grow() => return Poll::Pending,
            Stage::Done => return Poll::Ready(Ok(true)),
        };
        Poll::Ready(Ok(false))
    }

    /// Where the area would end if all that it holds were at its start.
    fn least_end(&self, storage: &Storage, spare: u64) -> Address {
        let (area, block) = (storage.space.area(), storage.format.block());
        let needed = area.length - spare.min(storage.space.free());
        // A store that is in use keeps what a growth would add, and any keeps room for its indexes
        // to be written twice.
        let slack = if matches!(self.effort, Effort::Background { .. }) {
            growth_step(needed)
        } else {
            needed / 256 + 32 * block
        };
        let length = (needed + slack).next_multiple_of(block).max(SMALLEST_AREA_BLOCKS * block);
        area.start + length.min(area.length)
    }
}

fn search(
    victims: Usage,
    with_indexes: bool,
    partitions: &Partitions,
    next: Stage,
    retry: Option<(Address, u64)>,
) -> Stage {
    if victims.is_empty() {
        return next;
    }
    let moves = Moves { victims: Arc::new(victims), with_indexes, ..Moves::default() };
    Stage::Search(Search::new(moves, partitions), Box::new(next), retry)
}

/// Gives the next checkpoint the first of the lists, or goes on to `next` if there are none.
fn start_moves(moves: Moves, next: Stage, checkpoints: &mut Checkpoints) -> Stage {
    let lists: Vec<SpanList> = moves.lists.iter().take(LISTS_PER_CHECKPOINT).copied().collect();
    if lists.is_empty() {
        return next;
    }
    checkpoints.request_moves(Moves {
        lists,
        victims: Arc::clone(&moves.victims),
        patch: None,
        ..moves
    });
    Stage::Move(moves, Box::new(next))
}
