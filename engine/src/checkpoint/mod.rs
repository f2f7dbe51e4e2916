//! Checkpoints: when one begins, what it covers, and what its publication releases.
//!
//! A checkpoint *cuts* the log between two groups, and freezes the changes before the cut. A
//! [`Run`] writes them out. If the run fails, the cut stays frozen for the next.

mod catalog;
mod output;
mod pace;
mod records;
mod revision;
mod run;
mod segments;
mod superblocks;
mod tails;

use std::mem;
use std::time::Duration;

use barelog_nvme::{Completion, IoError, Pool, Proof};
use barelog_segments::{PartitionId, Place, Usage};
use barelog_wal::{GroupSequence, Mark, OpenId};

use self::output::Stop;
use self::run::{Publication, Run};
pub(crate) use self::segments::TRIES_TO_READ;
pub(crate) use self::superblocks::Superblocks;
use crate::Error;
use crate::format::catalog::Chain;
use crate::metrics::Times;
use crate::partition::Partitions;
use crate::read::Indexes;
use crate::storage::Storage;
use crate::write::{Bells, BodyBatchId, Charge, Token, Writes};

const FIRST_RETRY: Duration = Duration::from_millis(10);
/// After this many failures in a row, a submission that waits for a checkpoint gets the error.
const FAILURES_TO_REPORT: u32 = 3;

/// The current checkpoint.
pub(crate) struct Current {
    pub(crate) superblocks: Superblocks,
    pub(crate) chain: Chain,
    /// The bytes of its spans and indexes.
    pub(crate) usage: Usage,
    /// A page of the catalog has lost a copy, so the next checkpoint must write it all anew.
    pub(crate) needs_snapshot: bool,
}

/// The parts of the engine that a checkpoint works on.
pub(crate) struct Engine<'a> {
    pub(crate) storage: &'a mut Storage,
    pub(crate) partitions: &'a mut Partitions,
    pub(crate) writes: &'a mut Writes,
    pub(crate) indexes: &'a mut Indexes,
}

/// What a checkpoint covers.
struct Cut {
    mark: Mark,
    made_at: Duration,
    /// After each write, unless somebody waits for it.
    pause: Duration,
    /// The partitions that have a frozen layer, in order.
    partitions: Vec<PartitionId>,
    charge: Charge,
    /// Of the bodies that this open wrote.
    proofs: Vec<Proof>,
    /// Bodies that an earlier open proved.
    attested: Vec<Place>,
    closes: bool,
    tokens: Vec<Token>,
    failures: u32,
}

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
    pub(crate) current: Current,
    state: State,
    open: OpenId,
    pool: Pool,
    requests: Vec<Request>,
    /// A submission is waiting for what a checkpoint releases.
    urged: bool,
    /// The run stopped only to let others have the core, or the device.
    yielded: bool,
    resumes_at: Duration,
    last_cut_at: Duration,
    /// For the first cut, from recovery.
    pub(crate) attested: Vec<Place>,
    pub(crate) published: u64,
    pub(crate) times: Times,
}

impl Checkpoints {
    pub(crate) fn new(current: Current, open: OpenId, pool: Pool) -> Self {
        let (requests, attested) = Default::default();
        Self {
            current,
            state: State::Idle,
            open,
            pool,
            requests,
            urged: false,
            yielded: false,
            resumes_at: Duration::ZERO,
            last_cut_at: Duration::ZERO,
            attested,
            published: 0,
            times: Times::default(),
        }
    }

    /// Asks for a checkpoint of all that was submitted so far.
    pub(crate) fn request(&mut self, writes: &Writes, closes: bool) -> Token {
        let token = Token::alone(Bells::CHECKPOINT);
        self.requests.push(Request {
            token: token.clone(),
            after: writes.body_batches.last_id(),
            closes,
        });
        if let State::Failed(_, _, retry_at) = &mut self.state {
            *retry_at = Duration::ZERO;
        }
        token
    }

    /// Asks for a checkpoint on behalf of a submission that cannot be admitted.
    pub(crate) fn urge(&mut self) -> Result<(), Error> {
        self.urged = true;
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
        self.urged || !cut.tokens.is_empty() || !self.requests.is_empty() || writes.is_full_to(3)
    }

    fn should_begin(&self, writes: &Writes, partitions: &Partitions) -> bool {
        let has_work = writes.log.end() > self.current.superblocks.current().wal.sequence
            || partitions.has_changes();
        self.requests.iter().any(|request| writes.body_batches.have_passed(request.after))
            || (has_work && (self.urged || writes.is_full_to(2)))
    }

    /// Freezes the changes, if the log has come to the cut. Call it after each group.
    pub(crate) fn reach(
        &mut self,
        writes: &mut Writes,
        partitions: &mut Partitions,
        storage: &Storage,
    ) {
        let mark = writes.log.proven();
        let State::Cutting(at, requests) = &mut self.state else { return };
        if *at == mark.sequence {
            let (made_at, charge) = (storage.clock.elapsed(), writes.budget.cut());
            let gathered = made_at.saturating_sub(mem::replace(&mut self.last_cut_at, made_at));
            let cut = Cut {
                mark,
                made_at,
                pause: pace::pause(gathered, charge.space),
                partitions: partitions.freeze(),
                charge,
                proofs: mem::take(&mut writes.proofs),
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
    pub(crate) fn advance(&mut self, mut engine: Engine) -> Result<(), IoError> {
        if self.is_idle() && self.should_begin(engine.writes, engine.partitions) {
            let Writes { log, budget, body_batches, .. } = engine.writes;
            log.close();
            budget.begin_epoch();
            let covered =
                self.requests.extract_if(.., |request| body_batches.have_passed(request.after));
            self.state = State::Cutting(log.end(), covered.collect());
            self.reach(engine.writes, engine.partitions, engine.storage);
        }
        self.state = match mem::replace(&mut self.state, State::Idle) {
            State::Failed(cut, _, retry_at) if retry_at <= engine.storage.clock.elapsed() => {
                self.yielded = true;
                State::Running(cut, Box::new(Run::new()))
            }
            State::Running(cut, run)
                if engine.storage.clock.elapsed() < self.resumes_at
                    && !self.is_hurried(&cut, engine.writes) =>
            {
                self.yielded = true;
                State::Running(cut, run)
            }
            State::Running(cut, mut run) => {
                let before = run.writes_in_flight();
                let outcome =
                    run.advance(&cut, &mut self.current, self.open, &mut self.pool, &mut engine);
                self.yielded = matches!(outcome, Err(Stop::Yield));
                if self.yielded && run.writes_in_flight() > before {
                    self.resumes_at = engine.storage.clock.elapsed() + cut.pause;
                }
                match outcome {
                    Ok(publication) => self.release(cut, publication, engine),
                    Err(Stop::Yield | Stop::Wait) => State::Running(cut, run),
                    Err(Stop::Fail(error)) => self.fail(cut, error, engine),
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
    fn release(&mut self, cut: Cut, publication: Publication, engine: Engine) -> State {
        let Engine { storage, partitions, writes, .. } = engine;
        storage.retire(publication.adopt(&mut self.current, partitions));
        partitions.recent.release_before(cut.mark.sequence);
        writes.log.release(cut.mark);
        writes.budget.confirm(cut.mark.sequence);
        writes.budget.release(cut.charge);
        writes.budget.catalog_space = self.current.chain.space();
        cut.tokens.iter().for_each(|token| token.resolve(Ok(())));
        writes.rung |= Bells::ROOM;
        writes.rung |= Bells::CHECKPOINT;
        self.urged = false;
        self.published += 1;
        let took = storage.clock.elapsed().saturating_sub(cut.made_at);
        self.times.record(took);
        tracing::debug!(partitions = cut.partitions.len(), ?took, "a checkpoint is published");
        State::Idle
    }

    fn fail(&mut self, mut cut: Cut, cause: Error, engine: Engine) -> State {
        tracing::warn!(%cause, "a checkpoint failed");
        let error = match cause {
            Error::Full => Error::Full,
            cause => Error::CheckpointFailed(Box::new(cause)),
        };
        let waiting = self.requests.drain(..).map(|request| request.token);
        cut.tokens.drain(..).chain(waiting).for_each(|token| token.resolve(Err(&error)));
        engine.writes.budget.spent = 0;
        engine.writes.rung |= Bells::ROOM;
        engine.writes.rung |= Bells::CHECKPOINT;
        let retry_at = engine.storage.clock.elapsed() + FIRST_RETRY * (1 << cut.failures.min(8));
        cut.failures += 1;
        State::Failed(cut, error, retry_at)
    }

    /// Fails every token, since no checkpoint will follow.
    pub(crate) fn abandon(&mut self, error: &Error) {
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
