//! Notices that the kernel has reset the controller.
//!
//! A reset may lose the drive's cache, yet the kernel reports it only to the commands that were in
//! flight: a later flush succeeds. But the kernel frees a PCIe controller's interrupt vectors
//! whenever it disables the controller, before it sends any further I/O. A vector's file in sysfs
//! that was open by then can never be read again. So a flush counts only if such a file, opened
//! before the writes, still reads after the flush.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::kernel::Kernel;
use super::sysfs::Parent;
use crate::Action;
use crate::backend::sysfs::entries;
use crate::descriptor::Private;

/// Which successes count only if there was no reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Nothing,
    Flushes,
    Everything,
}

impl Scope {
    /// `uses_cache` says whether a write may complete before it is on the medium.
    pub(super) fn of(kernel: Kernel, parent: &Parent, uses_cache: bool) -> Self {
        if !kernel.reports_unsent_commands && !parent.vector_folders().is_empty() {
            Self::Everything
        } else if uses_cache {
            Self::Flushes
        } else {
            Self::Nothing
        }
    }

    fn covers(self, action: Action) -> bool {
        self == Self::Everything || (self == Self::Flushes && action == Action::Flush)
    }
}

/// The open file of an interrupt vector of each controller.
pub(super) struct Vectors(Vec<Private<File>>);

impl Vectors {
    /// `None` while a controller is disabled, and for one without MSI.
    pub(super) fn open(parent: &Parent) -> Option<Self> {
        let open = |folder: &_| {
            let vector = entries(folder).pop()?;
            Private::open(|| File::open(&vector)).ok()
        };
        let files: Vec<_> = parent.vector_folders().iter().map(open).collect::<Option<_>>()?;
        (!files.is_empty()).then_some(Self(files))
    }

    fn still_exist(&self) -> bool {
        self.0.iter().all(|file| file.read_at(&mut [0; 8], 0).is_ok())
    }
}

/// What [`ResetWatch`] notes of a command when it starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Started {
    action: Action,
    resets: u64,
    /// For a flush, how many of the cached writes are known to have ended before it.
    follows: u64,
}

/// One queue's watch for resets.
pub(super) struct ResetWatch {
    scope: Scope,
    vectors: Option<Vectors>,
    /// How often a reset was seen, or could not be ruled out.
    resets: u64,
    /// Whether the vectors were looked at after the last completions were collected.
    is_current: bool,
    in_flight: usize,
    /// Writes that may stay in the cache: how many have started, have ended, and are flushed.
    cached_started: u64,
    cached_ended: u64,
    cached_flushed: u64,
    uses_cache: bool,
}

impl ResetWatch {
    pub(super) fn new(scope: Scope, uses_cache: bool) -> Self {
        Self {
            scope,
            vectors: None,
            resets: 0,
            is_current: false,
            in_flight: 0,
            cached_started: 0,
            cached_ended: 0,
            cached_flushed: 0,
            uses_cache,
        }
    }

    fn is_cached(&self, action: Action) -> bool {
        self.uses_cache
            && matches!(action, Action::Write | Action::WriteZeroes | Action::Deallocate)
    }

    fn look(&mut self, parent: &Parent) {
        if !self.vectors.as_ref().is_some_and(Vectors::still_exist) {
            self.resets += 1;
            self.vectors = Vectors::open(parent);
        }
    }

    pub(super) fn start(&mut self, action: Action, parent: &Parent) -> Started {
        // A reset that came while nothing was at stake is passed over. At any other time only
        // `end` may count one, because it then fails a command, which voids the unproven writes.
        let all_flushed = self.cached_flushed == self.cached_started;
        let begins_anew = match self.scope {
            Scope::Nothing => false,
            Scope::Flushes => all_flushed && (self.is_cached(action) || action == Action::Flush),
            Scope::Everything => all_flushed && self.in_flight == 0,
        };
        if begins_anew {
            self.look(parent);
        }
        self.in_flight += 1;
        self.cached_started += u64::from(self.is_cached(action));
        let follows = if self.cached_ended == self.cached_started { self.cached_ended } else { 0 };
        Started { action, resets: self.resets, follows }
    }

    /// Must come between the collection of completions and their calls of [`Self::end`], which
    /// then share one look at the vectors.
    pub(super) fn collected(&mut self) {
        self.is_current = false;
    }

    /// Ends a command, and returns whether a reset makes its success worthless.
    pub(super) fn end(&mut self, started: Started, succeeded: bool, parent: &Parent) -> bool {
        self.in_flight -= 1;
        self.cached_ended += u64::from(self.is_cached(started.action));
        if !succeeded || !self.scope.covers(started.action) {
            return false;
        }
        if !std::mem::replace(&mut self.is_current, true) {
            self.look(parent);
        }
        let was_reset = started.resets != self.resets;
        if started.action == Action::Flush && !was_reset {
            self.cached_flushed = self.cached_flushed.max(started.follows);
        }
        was_reset
    }
}
