//! Keeps the entries that other nodes send from filling this one.
//!
//! A primary admits an append only if the live replicas have room. That leaves out what a move copies,
//! and what a replica has missed while it was away.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// For so long after it has refused a move's message that cannot fit, the node is short of room. The
/// sender tries again far sooner, so this lasts until the move is turned back.
const SHORT_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Room(Mutex<State>);

#[derive(Default)]
struct State {
    for_moves: u64,
    for_voters: u64,
    /// What messages have taken since those were measured.
    taken: u64,
    refused_at: Option<Instant>,
}

impl Room {
    pub(crate) fn set(&self, for_moves: u64, for_voters: u64) {
        let mut state = lock(&self.0);
        (state.for_moves, state.for_voters, state.taken) = (for_moves, for_voters, 0);
    }

    pub(crate) fn is_short_for_moves(&self) -> bool {
        let state = lock(&self.0);
        state.for_moves == 0 || state.refused_at.is_some_and(|at| at.elapsed() < SHORT_FOR)
    }

    /// Takes room for a message of so many bytes, if it fits.
    pub(super) fn take_for_move(&self, bytes: u64) -> bool {
        let mut state = lock(&self.0);
        let room = state.for_moves;
        if cost(bytes) > room {
            state.refused_at = Some(Instant::now());
        }
        state.take(room, bytes)
    }

    pub(super) fn take_for_voter(&self, bytes: u64) -> bool {
        let mut state = lock(&self.0);
        let room = state.for_voters;
        state.take(room, bytes)
    }
}

impl State {
    fn take(&mut self, room: u64, bytes: u64) -> bool {
        let fits = self.taken + cost(bytes) <= room;
        if fits {
            self.taken += cost(bytes);
        }
        fits
    }
}

/// A large record needs twice its size while it is written.
fn cost(bytes: u64) -> u64 {
    2 * bytes
}
