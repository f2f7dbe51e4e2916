//! Checkpoints: when one begins, what it covers, and what its publication releases.
//!
//! A checkpoint *cuts* the log between two groups, and freezes the changes before the cut. A
//! [`Run`] writes them out. If the run fails, the cut stays frozen for the next.

mod catalog;
mod current;
mod cut;
mod moves;
mod output;
mod pace;
mod patch;
mod records;
mod revision;
mod run;
mod segments;
mod superblocks;
mod tails;
mod wal_size;

use std::mem;
use std::time::Duration;

use barelog_nvme::{Completion, IoError, Pool};
use barelog_segments::Place;
use barelog_wal::{GroupSequence, OpenId};

pub(crate) use self::current::Current;
pub(crate) use self::cut::Context;
use self::cut::Cut;
pub(crate) use self::moves::{Moved, Moves, SpanList};
use self::output::Stop;
pub(crate) use self::patch::Patch;
use self::patch::Patches;
use self::run::{Publication, Run};
pub(crate) use self::segments::TRIES_TO_READ;
pub(crate) use self::superblocks::Superblocks;
use crate::event::{Event, Trigger};
use crate::ids::BodyBatchId;
use crate::metrics::Times;
use crate::partition::Partitions;
use crate::storage::Storage;
use crate::token::Token;
use crate::write::Writes;
use crate::{Error, Latency};

const FIRST_RETRY: Duration = Duration::from_millis(10);
/// After this many failures in a row, a submission that waits for a checkpoint gets the error.
const FAILURES_TO_REPORT: u32 = 3;

struct Request {
    token: Token,
    /// It covers what waited in this body batch and the earlier ones.
    after: BodyBatchId,
    closes: bool,
}

enum State {
    Idle,
    /// The cut lies before this group, and some group before it is not proven yet.
    Cutting(GroupSequence, Vec<Request>),
    Running(Cut, Box<Run>),
    /// To be run again at this time.
    Failed(Cut, Error, Duration),
}

pub(crate) struct Checkpoints {
    current: Current,
    state: State,
    open: OpenId,
    pool: Pool,
    requests: Vec<Request>,
    /// What a compaction asks of the next checkpoint, and then how far that came.
    moves: Option<Moves>,
    moved: Option<Result<Moved, Error>>,
    patches: Patches,
    /// The WAL has new parts, which no checkpoint has tried to add yet.
    has_new_wal: bool,
    /// A submission has asked for the doubling that is under way.
    wal_is_awaited: bool,
    /// A submission is waiting for what a checkpoint releases.
    urged: bool,
    /// The run stopped only to let others have the core, or the device.
    yielded: bool,
    resumes_at: Duration,
    last_cut_at: Duration,
    /// For the first cut, from recovery.
    attested: Vec<Place>,
    published: u64,
    times: Times,
}

impl Checkpoints {
    /// `attested` are the replayed bodies that an earlier open proved.
    pub(crate) fn new(current: Current, open: OpenId, pool: Pool, attested: Vec<Place>) -> Self {
        Self {
            current,
            state: State::Idle,
            open,
            pool,
            requests: Vec::new(),
            moves: None,
            moved: None,
            patches: Patches::default(),
            has_new_wal: false,
            wal_is_awaited: false,
            urged: false,
            yielded: false,
            resumes_at: Duration::ZERO,
            last_cut_at: Duration::ZERO,
            attested,
            published: 0,
            times: Times::default(),
        }
    }

    pub(crate) fn current(&self) -> &Current {
        &self.current
    }

    /// How many checkpoints were published since the open.
    pub(crate) fn published(&self) -> u64 {
        self.published
    }

    pub(crate) fn latency(&self) -> Latency {
        self.times.summary()
    }

    /// Has the next checkpoint write this copy of the superblock first. None may be running.
    pub(crate) fn repair_superblock(&mut self, copy: usize) {
        self.current.superblocks.distrust(copy);
    }

    /// Has the next checkpoint publish this cap.
    pub(crate) fn set_max_size(&mut self, max_size: Option<u64>) {
        self.current.max_size = max_size;
    }

    /// Has the next checkpoint write the whole catalog.
    pub(crate) fn repair_catalog(&mut self) {
        self.current.needs_snapshot = true;
    }

    /// Writes the superblock that a restore has withheld.
    pub(crate) fn reveal(&mut self, storage: &mut Storage) -> Result<(), Error> {
        self.current.superblocks.reveal(storage, &mut self.pool)
    }

    /// Asks for a checkpoint of all that was submitted so far.
    pub(crate) fn request(&mut self, writes: &Writes, closes: bool) -> Token {
        self.request_for(Token::background(), writes, closes)
    }

    /// The same, for a token that its caller has already.
    pub(crate) fn request_for(&mut self, token: Token, writes: &Writes, closes: bool) -> Token {
        self.requests.push(Request {
            token: token.clone(),
            after: writes.last_body_batch(),
            closes,
        });
        if let State::Failed(_, _, retry_at) = &mut self.state {
            *retry_at = Duration::ZERO;
        }
        token
    }

    /// Asks for a checkpoint that also moves spans. [`take_moved`](Self::take_moved) has its outcome.
    pub(crate) fn request_moves(&mut self, moves: Moves) {
        (self.moves, self.moved) = (Some(moves), None);
    }

    /// How far the checkpoint with the moves has come, once it has ended.
    pub(crate) fn take_moved(&mut self) -> Option<Result<Moved, Error>> {
        self.moved.take()
    }

    /// Asks for as many checkpoints as it takes to carry out a patch.
    pub(crate) fn request_patch(&mut self, patch: Patch) -> Token {
        self.patches.request(patch)
    }

    /// Has checkpoints that find the WAL empty take it back to its smallest size, or no longer.
    pub(crate) fn shrink_wal(&mut self, on: bool) {
        let wal_size = &mut self.current.wal_size;
        if on { wal_size.want_smallest() } else { wal_size.stop_shrinking() }
    }

    /// Has the WAL grow for a submission that does not fit it, or says why it cannot.
    pub(crate) fn grow_wal(&mut self, storage: &Storage) -> Result<(), Error> {
        let Current { wal_size, superblocks, .. } = &mut self.current;
        // A doubling that nobody waited for may have failed long ago.
        if let Some(cause) = wal_size.take_failure().filter(|_| mem::take(&mut self.wal_is_awaited))
        {
            return Err(cause.map_or_else(|| storage.why_no_space(), Error::CannotGrow));
        }
        wal_size.want_more(superblocks.current());
        self.has_new_wal |= wal_size.is_ready();
        self.wal_is_awaited = !wal_size.is_ready();
        if wal_size.is_ready() || wal_size.is_growing() { Ok(()) } else { Err(Error::Full) }
    }

    /// Whether new parts of the WAL are being found or written.
    pub(crate) fn wal_is_growing(&self) -> bool {
        self.current.wal_size.is_growing()
    }

    /// Whether that has something to do that no completion announces.
    pub(crate) fn wal_growth_is_due(&self, storage: &Storage) -> bool {
        self.current.wal_size.is_due(storage)
    }

    pub(crate) fn finish_wal_part(&mut self, result: Result<(), IoError>, storage: &mut Storage) {
        self.current.wal_size.finish_write(result, storage);
    }

    /// Asks for a checkpoint on behalf of a submission that cannot be admitted.
    pub(crate) fn urge(&mut self) -> Result<(), Error> {
        self.urged = true;
        self.check_failures()
    }

    /// Fails if checkpoints keep failing.
    pub(crate) fn check_failures(&self) -> Result<(), Error> {
        match &self.state {
            State::Failed(cut, error, _) if cut.failures >= FAILURES_TO_REPORT => {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// When [`advance`](Self::advance) next has something to do that no completion announces.
    pub(crate) fn due(&self, writes: &Writes, partitions: &Partitions) -> Option<Duration> {
        match self.state {
            State::Idle => self.should_begin(writes, partitions).then_some(Duration::ZERO),
            State::Cutting(..) => None,
            State::Running(ref cut, _) if self.is_hurried(cut, writes) => {
                self.yielded.then_some(Duration::ZERO)
            }
            State::Running(..) => self.yielded.then_some(self.resumes_at),
            State::Failed(_, _, retry_at) => Some(retry_at),
        }
    }

    fn is_hurried(&self, cut: &Cut, writes: &Writes) -> bool {
        self.urged
            || !cut.tokens.is_empty()
            || !self.requests.is_empty()
            || !self.patches.is_empty()
            || writes.is_full_to(3)
    }

    fn should_begin(&self, writes: &Writes, partitions: &Partitions) -> bool {
        let has_work = writes.groups_end() > self.current.superblocks.current().wal.sequence
            || partitions.has_changes();
        self.requests.iter().any(|request| writes.has_joined(request.after))
            || self.moves.is_some()
            || !self.patches.is_empty()
            || self.has_new_wal
            || (has_work && (self.urged || writes.is_full_to(2) || writes.has_many_bodies()))
    }

    /// Freezes the changes, if the log has come to the cut. Call it after each group.
    pub(crate) fn reach(
        &mut self,
        writes: &mut Writes,
        partitions: &mut Partitions,
        storage: &Storage,
    ) {
        let mark = writes.proven();
        let State::Cutting(at, requests) = &mut self.state else { return };
        if *at == mark.sequence {
            let (made_at, (charge, proofs)) = (storage.clock.elapsed(), writes.cut());
            let gathered = made_at.saturating_sub(mem::replace(&mut self.last_cut_at, made_at));
            if writes.wal_is_half_full() {
                self.current.wal_size.review(self.current.superblocks.current(), storage, gathered);
            }
            let moves =
                self.moves.take().or_else(|| self.patches.next(partitions).map(Moves::of_patch));
            for &(id, _) in moves.iter().flat_map(|moves| &moves.lists) {
                partitions.touch(id);
            }
            let cut = Cut {
                mark,
                made_at,
                pause: pace::pause(
                    gathered,
                    charge.space + moves.as_ref().map_or(0, |_| moves::QUOTA),
                ),
                moves,
                partitions: partitions.freeze(),
                charge,
                proofs,
                attested: mem::take(&mut self.attested),
                closes: requests.iter().any(|request| request.closes),
                tokens: requests.drain(..).map(|request| request.token).collect(),
                failures: 0,
            };
            self.state = State::Running(cut, Box::new(Run::new()));
            self.yielded = true;
        }
    }

    pub(crate) fn finish_write(&mut self, completion: &Completion) {
        if let State::Running(_, run) = &mut self.state {
            run.finish_write(completion.result);
        }
    }

    /// Does a bounded amount of work. An error means that the store must halt.
    pub(crate) fn advance(
        &mut self,
        mut context: Context,
        events: &mut Vec<Event>,
    ) -> Result<(), IoError> {
        let Current { wal_size, superblocks, .. } = &mut self.current;
        if context.writes.take_outgrew_wal() {
            wal_size.want_more(superblocks.current());
        }
        if wal_size.advance(superblocks.current(), context.storage, context.writes, &mut self.pool)
        {
            self.has_new_wal = wal_size.is_ready();
            events.push(Event::Room);
        }

        if self.is_idle() && self.should_begin(context.writes, context.partitions) {
            self.has_new_wal = false;
            let at = context.writes.begin_cut(context.partitions, context.storage);
            let covered =
                self.requests.extract_if(.., |request| context.writes.has_joined(request.after));
            self.state = State::Cutting(at, covered.collect());
            self.reach(context.writes, context.partitions, context.storage);
        }
        self.state = match mem::replace(&mut self.state, State::Idle) {
            State::Failed(cut, _, retry_at) if retry_at <= context.storage.clock.elapsed() => {
                self.yielded = true;
                State::Running(cut, Box::new(Run::new()))
            }
            State::Running(cut, run)
                if context.storage.clock.elapsed() < self.resumes_at
                    && !self.is_hurried(&cut, context.writes) =>
            {
                self.yielded = true;
                State::Running(cut, run)
            }
            State::Running(cut, mut run) => {
                let before = run.writes_in_flight();
                let outcome =
                    run.advance(&cut, &mut self.current, self.open, &mut self.pool, &mut context);
                self.yielded = matches!(outcome, Err(Stop::Yield));
                if self.yielded && run.writes_in_flight() > before {
                    self.resumes_at = context.storage.clock.elapsed() + cut.pause;
                }
                if matches!(outcome, Ok(_) | Err(Stop::Fail(_))) {
                    events.extend([Event::Resolved(Trigger::Background), Event::Room]);
                }
                match outcome {
                    Ok(publication) => {
                        match &cut.moves {
                            Some(Moves { patch: Some(_), .. }) => {
                                context.storage.patches += 1;
                                self.patches.advance(&run.moved.patched, context.partitions);
                            }
                            Some(_) => self.moved = Some(Ok(run.moved)),
                            None => {}
                        }
                        self.release(cut, publication, context)?;
                        State::Idle
                    }
                    Err(Stop::Yield | Stop::Wait) => State::Running(cut, run),
                    Err(Stop::Fail(error)) => self.fail(cut, error, context),
                    Err(Stop::Halt(error)) => {
                        self.state = State::Running(cut, run);
                        return Err(error);
                    }
                }
            }
            other => other,
        };
        Ok(())
    }

    /// Both superblock copies are proven, so nothing can reach the old state any more.
    fn release(
        &mut self,
        cut: Cut,
        publication: Publication,
        context: Context,
    ) -> Result<(), IoError> {
        let Context { storage, partitions, writes, .. } = context;
        let groups = self.current.superblocks.current().wal.sequence..cut.mark.sequence;
        let mut retired = publication.adopt(&mut self.current, partitions);
        retired.extend(self.current.wal_size.adopt(
            self.current.superblocks.current(),
            writes.log(),
            storage,
        ));
        storage.adopt_cap(self.current.superblocks.current());
        storage.pin_for_readers(groups, &retired, &self.current.usage);
        storage.retire(retired);
        if cut.closes {
            // Nothing may follow the checkpoint that closes the store.
            (self.moves, self.has_new_wal, self.current.wal_size) = Default::default();
            self.patches.abandon(&Error::Closed);
        }
        partitions.recent.release_before(cut.mark.sequence);
        cut.tokens.iter().for_each(|token| token.resolve(Ok(())));
        writes.release(cut.mark, cut.charge, self.current.chain.space(), storage)?;
        self.urged = false;
        self.published += 1;
        let took = storage.clock.elapsed().saturating_sub(cut.made_at);
        self.times.record(took);
        tracing::debug!(partitions = cut.partitions.len(), ?took, "a checkpoint is published");
        Ok(())
    }

    fn fail(&mut self, mut cut: Cut, cause: Error, context: Context) -> State {
        tracing::warn!(%cause, "a checkpoint failed");
        let error = match cause {
            Error::Full => Error::Full,
            cause => Error::CheckpointFailed(Box::new(cause)),
        };
        let waiting = self.requests.drain(..).map(|request| request.token);
        cut.tokens.drain(..).chain(waiting).for_each(|token| token.resolve(Err(&error)));
        context.writes.budget().roll_back();
        // The next try leaves them out, since the WAL waits for it.
        self.patches.abandon(&error);
        if cut.moves.take().filter(|moves| moves.patch.is_none()).or(self.moves.take()).is_some() {
            self.moved = Some(Err(error.clone()));
        }
        let retry_at = context.storage.clock.elapsed() + FIRST_RETRY * (1 << cut.failures.min(8));
        cut.failures += 1;
        State::Failed(cut, error, retry_at)
    }

    /// Fails every token, since no checkpoint will follow.
    pub(crate) fn abandon(&mut self, error: &Error) {
        self.patches.abandon(error);
        let tokens = match mem::replace(&mut self.state, State::Idle) {
            State::Idle => Vec::new(),
            State::Cutting(_, requests) => {
                requests.into_iter().map(|request| request.token).collect()
            }
            State::Running(cut, _) | State::Failed(cut, ..) => cut.tokens,
        };
        let waiting = self.requests.drain(..).map(|request| request.token);
        tokens.into_iter().chain(waiting).for_each(|token| token.resolve(Err(error)));
    }
}
