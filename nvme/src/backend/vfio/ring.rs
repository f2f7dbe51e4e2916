//! A submission queue and its completion queue.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::dma::{Dma, Shared};
use super::doorbell::{Doorbell, Shadow};
use super::fence;
use crate::backend::spec::entry::{COMPLETION_SIZE, Completion, SUBMISSION_SIZE, Submission};

/// Where a ring's two queues are, as the controller sees them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) entries: u32,
    pub(super) submissions: u64,
    pub(super) completions: u64,
}

/// Its user keeps fewer commands outstanding than it has entries.
pub(super) struct Ring {
    memory: Shared,
    entries: u32,
    /// The byte of `memory` at which the completion queue begins.
    completions: usize,
    tail: u32,
    head: u32,
    /// The phase bit of a new completion at `head`.
    phase: bool,
    /// Entries of the completion queue that are spoken for: one for each command pushed, until
    /// the head doorbell gives it back.
    claimed: u32,
    /// Those of them that were popped.
    popped: u32,
    tail_doorbell: Doorbell,
    head_doorbell: Doorbell,
}

impl Ring {
    pub(super) fn new(
        dma: &Dma,
        entries: u32,
        page_size: usize,
        [tail_doorbell, head_doorbell]: [Doorbell; 2],
    ) -> io::Result<Self> {
        let completions = (entries as usize * SUBMISSION_SIZE).next_multiple_of(page_size);
        Ok(Self {
            memory: dma.shared(completions + entries as usize * COMPLETION_SIZE)?,
            entries,
            completions,
            tail: 0,
            head: 0,
            phase: true,
            claimed: 0,
            popped: 0,
            tail_doorbell,
            head_doorbell,
        })
    }

    pub(super) fn layout(&self) -> Layout {
        let submissions = self.memory.address;
        let completions = submissions + self.completions as u64;
        Layout { entries: self.entries, submissions, completions }
    }

    pub(super) fn set_shadow(&mut self, shadow: Option<&Arc<Shadow>>) {
        self.tail_doorbell.set_shadow(shadow.cloned());
        self.head_doorbell.set_shadow(shadow.cloned());
    }

    /// Makes the ring as new. The controller must not have it.
    pub(super) fn clear(&mut self) {
        self.memory.dwords().iter().for_each(|dword| dword.store(0, Relaxed));
        (self.tail, self.head, self.phase, self.claimed, self.popped) = (0, 0, true, 0, 0);
        self.tail_doorbell.restart_at(0);
        self.head_doorbell.restart_at(0);
    }

    /// Adds a command, which the controller learns of at the next [`Self::ring`].
    #[inline]
    pub(super) fn push(&mut self, id: u16, submission: &Submission) {
        let words = submission.words(id);
        let entry = &self.memory.words()[self.tail as usize * words.len()..][..words.len()];
        entry.iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));
        self.tail = if self.tail + 1 == self.entries { 0 } else { self.tail + 1 };
        self.claimed += 1;
    }

    /// Hands over what was pushed. Popped completions are given back only when the completion
    /// queue could otherwise fill up, so most batches cost one doorbell write and not two.
    pub(super) fn ring(&mut self) {
        if self.claimed >= self.entries {
            self.release();
        }
        self.tail_doorbell.ring(self.tail);
    }

    /// Gives the popped completions' entries back to the controller.
    pub(super) fn release(&mut self) {
        if self.popped > 0 {
            self.claimed = self.claimed.saturating_sub(std::mem::take(&mut self.popped));
            // Loads from the entries must not pass the store that lets them be overwritten.
            fence::after_phase();
            self.head_doorbell.ring(self.head);
        }
    }

    #[inline]
    fn dword(&self, index: usize) -> u32 {
        let entry = (self.completions + self.head as usize * COMPLETION_SIZE) / 4;
        u32::from_le(self.memory.dwords()[entry + index].load(Relaxed))
    }

    #[inline]
    pub(super) fn has_completion(&self) -> bool {
        Completion::phase(self.dword(3)) == self.phase
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Completion> {
        if !self.has_completion() {
            return None;
        }
        // The rest of the entry, and the data of a read, are valid only once the phase is.
        fence::after_phase();
        let completion = Completion::new(self.dword(0), self.dword(3));
        self.head += 1;
        if self.head == self.entries {
            (self.head, self.phase) = (0, !self.phase);
        }
        self.popped += 1;
        Some(completion)
    }
}
