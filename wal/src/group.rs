//! A group in each of its states: forming, in flight, proven.

use barelog_nvme::{Barrier, Buffer, Command, Frozen, IoError, Proof, Queue, Verdict};

use crate::{Cost, GroupSequence, Mark};

/// A group that is durable, or that replay has found.
#[derive(Clone, Debug)]
pub struct Group {
    /// The point before it.
    pub start: Mark,
    /// The point after it.
    pub end: Mark,
    /// Every group before this one was proven when it was written.
    pub watermark: GroupSequence,
    /// What joined it. A seal has nothing.
    pub entries: Frozen,
}

/// A group that has yet to be written.
pub(crate) struct Forming {
    /// Room for the header, then the entries.
    pub(crate) buffer: Buffer,
    pub(crate) cost: Cost,
    pub(crate) closed: bool,
    /// How many of the log's starts are its own, and the first block, in bytes, that has none.
    pub(crate) starts: usize,
    pub(crate) next_block: usize,
    /// The barriers of the bodies that the entries refer to, whose writes have all completed.
    pub(crate) bodies: Vec<Barrier>,
    /// The write of the pack that the entries refer to, which goes out with the group's own.
    pub(crate) pack: Option<Command>,
}

/// A group that is written, or being written, and not yet acknowledged.
pub(crate) struct InFlight {
    pub(crate) group: Group,
    /// The first barrier that is still undecided, and those that are asked after it.
    pub(crate) awaited: Option<Barrier>,
    pub(crate) bodies: Vec<Barrier>,
    pub(crate) has_bodies: bool,
    pub(crate) proofs: Vec<Proof>,
    pub(crate) failure: Option<IoError>,
}

impl InFlight {
    /// Asks for the verdicts. The group's own write comes first: the flush that proves it was
    /// submitted after the bodies completed, so it proves them too.
    pub(crate) fn prove(&mut self, queue: &mut Queue) {
        while let Some(barrier) = self.awaited.take().or_else(|| self.bodies.pop()) {
            match queue.prove(barrier) {
                Verdict::Pending(barrier) => return self.awaited = Some(barrier),
                Verdict::Proven(proof) if self.has_bodies => self.proofs.push(proof),
                Verdict::Proven(_) => {}
                Verdict::Failed(error) => {
                    self.failure = Some(error);
                    self.bodies.drain(..).for_each(|rest| queue.abandon(rest));
                }
            }
        }
    }
}
