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

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::Duration;

use crossbeam::utils::CachePadded;

use crate::sync::{AtomicU8, sleep};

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
            sleep(Duration::from_micros(20));
        }
    }
}

#[cfg(test)]
mod models {
    use std::sync::Arc;

    use loom::thread;

    use super::*;
    use crate::sync::{Plain, model};

    #[test]
    fn a_reset_never_overlaps_the_pairs_use_of_its_ring() {
        model(|| {
            let (shared, ring) = (Arc::new(PairState::new()), Plain::default());
            shared.set(Open);
            let (state, queues) = (Arc::clone(&shared), ring.clone());
            let supervisor = thread::spawn(move || {
                state.halt();
                queues.write();
                state.set(Stopped);
                if state.state() == Cleared {
                    queues.write();
                    assert!(state.advance(Cleared, Open));
                }
            });
            for _ in 0..3 {
                if shared.advance(Open, Ringing) {
                    ring.write();
                    shared.set(Open);
                } else if shared.state() == Stopped {
                    ring.write();
                    assert!(shared.advance(Stopped, Cleared));
                }
            }
            supervisor.join().unwrap();
        });
    }
}
