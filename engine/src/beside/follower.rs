//! Finds out what the owner has done since the last look.

use barelog_nvme::Queue;
use barelog_wal::{Group, Mark, Tail};

use super::view::{Freshness, Probe, View};
use crate::format::superblock::Superblock;
use crate::open::{Contents, Opened};
use crate::{Error, Options, Result};

/// Follows a store's owners, one after another. It has its own queue and borrows nothing, so it can
/// wait for the device outside any lock.
pub(crate) struct Follower {
    probe: Probe,
    /// What the last view was loaded from.
    copies: Contents,
    superblock: Superblock,
    tail: Option<Tail>,
    /// The end of the groups that were handed out.
    end: Mark,
    has_owner: bool,
}

/// What one look has found.
#[derive(Default)]
pub(crate) struct Update {
    /// The groups after those of the last update.
    pub(crate) groups: Vec<Group>,
    /// The state to go on from after those groups, if a checkpoint or an owner has come or gone.
    pub(crate) reloaded: Option<Box<Opened>>,
    /// Whether groups were missed on the way to that state, which may have held truncations.
    pub(crate) has_gap: bool,
    pub(crate) has_owner: bool,
}

impl Follower {
    /// Opens the store with all that was acknowledged before the call.
    pub(crate) fn open(queue: Queue, options: &Options) -> Result<(Self, Opened)> {
        let mut probe = Probe::new(queue, options);
        let view = probe.view(Freshness::Settled)?;
        let (superblock, View { opened, copies, tail, .. }) = (view.superblock().clone(), view);
        let (end, has_owner) = (opened.writes.proven(), opened.recovery.beside_owner);
        Ok((Self { probe, copies, superblock, tail, end, has_owner }, opened))
    }

    /// Waits for the device. After an error the next look takes up where the last update ended.
    pub(crate) fn look(&mut self) -> Result<Update> {
        self.read_on()?;
        let has_owner = self.probe.queue.has_writer();
        if (self.has_owner && !has_owner) || !self.probe.is_unchanged(&self.copies) {
            return self.reload();
        }
        let groups = self.tail.as_mut().map(Tail::take).unwrap_or_default();
        (self.end, self.has_owner) = (groups.last().map_or(self.end, |last| last.end), has_owner);
        Ok(Update { groups, has_owner, ..Update::default() })
    }

    fn read_on(&mut self) -> Result<()> {
        let Some(tail) = &mut self.tail else { return Ok(()) };
        match self.probe.read_on(tail, &self.superblock) {
            // That part of the WAL may have been cut off the file.
            Err(_) if !self.probe.is_unchanged(&self.copies) => Ok(()),
            outcome => outcome,
        }
    }

    fn reload(&mut self) -> Result<Update> {
        let view = self.probe.view(Freshness::After(self.superblock.open, self.end.sequence))?;
        let (superblock, View { opened, copies, groups: replayed, tail }) =
            (view.superblock().clone(), view);
        self.read_on()?;
        let mut groups = self.tail.as_mut().map_or_else(Vec::new, |old| {
            old.confirm_up_to(superblock.wal);
            old.take()
        });
        let end = opened.writes.proven();
        groups.retain(|group| group.start.sequence < end.sequence);
        let reached = groups.last().map_or(self.end, |last| last.end);
        // A handover moves groups, and keeps their numbers.
        let joins = |mark: Mark| {
            mark == reached || (superblock.handover.is_some() && mark.sequence == reached.sequence)
        };
        let next = replayed.iter().position(|group| joins(group.start));
        let has_gap = next.is_none() && !joins(end);
        groups.extend(replayed.into_iter().skip(next.unwrap_or(usize::MAX)));
        (self.copies, self.superblock, self.tail) = (copies, superblock, tail);
        (self.end, self.has_owner) = (end, opened.recovery.beside_owner);
        Ok(Update { groups, reloaded: Some(Box::new(opened)), has_gap, has_owner: self.has_owner })
    }

    /// Fails if the file was deleted or replaced, so that no owner will come to it again.
    pub(crate) fn check_linked(&self) -> Result<()> {
        self.probe.queue.check_linked().map_err(Error::Io)
    }
}
