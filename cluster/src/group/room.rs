//! Keeps moves from filling a node.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// For so long after it has refused a message that cannot fit, the node is short of room. The sender
/// tries again far sooner, so this lasts until the move is turned back.
const SHORT_FOR: Duration = Duration::from_secs(2);

/// The bytes that moves may bring.
#[derive(Default)]
pub(crate) struct Room(Mutex<State>);

#[derive(Default)]
struct State {
    measured: u64,
    /// What messages have left of that.
    remaining: u64,
    refused_at: Option<Instant>,
}

impl Room {
    pub(crate) fn set(&self, bytes: u64) {
        let mut state = lock(&self.0);
        (state.measured, state.remaining) = (bytes, bytes);
    }

    pub(crate) fn is_short(&self) -> bool {
        let state = lock(&self.0);
        state.measured == 0 || state.refused_at.is_some_and(|at| at.elapsed() < SHORT_FOR)
    }

    /// Takes room for a message, if it fits. A large record needs twice its size while it is written.
    pub(super) fn take(&self, bytes: u64) -> bool {
        let (mut state, cost) = (lock(&self.0), 2 * bytes);
        if cost > state.measured {
            state.refused_at = Some(Instant::now());
        }
        state.remaining.checked_sub(cost).map(|rest| state.remaining = rest).is_some()
    }
}
