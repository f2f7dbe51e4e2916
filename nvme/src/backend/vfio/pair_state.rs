//! All that a queue pair and its controller's supervisor share: one word of state.
//!
//! ```text
//!  Ringing <-> Open --> Halted --> Stopped --> Cleared --> Open
//!                         \-----------\-----------\------> Dead, or Lost
//! ```
//!
//! The pair moves between `Open` and `Ringing`, and from `Stopped` to `Cleared`; the supervisor
//! makes every other move. So no doorbell is written during a reset, and a tail from before one
//! can never make a new queue run old entries.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::thread;
use std::time::Duration;

use crossbeam::utils::CachePadded;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The controller has the pair's queues.
    Open,
    /// The same, and the pair is writing entries and doorbells.
    Ringing,
    /// The pair must leave the doorbells alone. The controller may still touch its memory.
    Halted,
    /// The controller was disabled: it has forgotten the queues and touches no memory.
    Stopped,
    /// The pair has failed what was in flight and emptied its ring, which can be created again.
    Cleared,
    /// The controller has let go of the pair for good.
    Dead,
    /// The controller serves the pair no more, yet may still touch its memory.
    Lost,
}

use State::*;

pub(super) struct PairState(CachePadded<AtomicU8>);

impl PairState {
    pub(super) fn new() -> Self {
        Self(CachePadded::new(AtomicU8::new(Cleared as u8)))
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        [Open, Ringing, Halted, Stopped, Cleared, Dead, Lost][usize::from(self.0.load(Acquire))]
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.0.load(Acquire) <= Ringing as u8
    }

    /// Makes a move, if the state is still `from`.
    #[inline]
    pub(super) fn advance(&self, from: State, to: State) -> bool {
        self.0.compare_exchange(from as u8, to as u8, AcqRel, Acquire).is_ok()
    }

    /// Makes a move from a state that the other side never leaves, or to a final one.
    #[inline]
    pub(super) fn set(&self, state: State) {
        self.0.store(state as u8, Release);
    }

    /// Returns once the pair can ring no more.
    pub(super) fn halt(&self) {
        while self.is_open() && !self.advance(Open, Halted) {
            thread::sleep(Duration::from_micros(20));
        }
    }
}
