//! What the readers of a store that another process writes know of the looks at that store.

use std::task::Poll;

use barelog_segments::Offset;

use crate::{Damage, Result};

#[derive(Debug)]
pub(crate) struct Looks {
    begun: u64,
    ended: u64,
    /// The look that some reader waits for.
    wanted: u64,
    /// That of the last look.
    outcome: Result<()>,
    /// How often groups were missed.
    pub(super) gaps: u64,
}

/// What looks like damage, and may be space that the owner has reused. A cursor reads the records
/// again after a look, and believes the damage if it is still there.
#[derive(Debug)]
pub(super) struct Doubt {
    /// Where the cursor was.
    pub(super) offset: Option<Offset>,
    pub(super) damage: Damage,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Raised,
    /// It waits for the end of the look with this number, which began after it was raised.
    Waiting(u64),
    Rereading,
}

impl Default for Looks {
    fn default() -> Self {
        Self { begun: 0, ended: 0, wanted: 0, outcome: Ok(()), gaps: 0 }
    }
}

impl Looks {
    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted > self.begun
    }

    pub(crate) fn begin(&mut self) {
        self.begun += 1;
    }

    /// Returns whether a reader was waiting for it.
    pub(crate) fn end(&mut self, outcome: Result<()>) -> bool {
        (self.ended, self.outcome) = (self.begun, outcome);
        self.wanted >= self.ended
    }

    /// Has a doubt wait for its look. Returns whether that has just ended.
    pub(super) fn settle(&mut self, doubt: &mut Doubt) -> Poll<Result<bool>> {
        match doubt.stage {
            Stage::Raised => {
                self.wanted = self.begun + 1;
                doubt.stage = Stage::Waiting(self.wanted);
                Poll::Pending
            }
            Stage::Waiting(look) if look > self.ended => Poll::Pending,
            Stage::Waiting(_) => {
                doubt.stage = if self.outcome.is_ok() { Stage::Rereading } else { Stage::Raised };
                Poll::Ready(self.outcome.clone().map(|()| true))
            }
            Stage::Rereading => Poll::Ready(Ok(false)),
        }
    }
}
