//! Keeps a read-only core up to date with the process that writes its store.

use std::mem;
use std::time::Duration;

use barelog_nvme::Extent;

use super::Core;
use crate::beside::{Follower, Following, Update};
use crate::event::Event;
use crate::open::Opened;
use crate::{Damage, Error, Part, Result};

/// How often it looks. With the 100 ms before a seal, a record shows well within 200 ms.
const LOOK_PERIOD: Duration = Duration::from_millis(25);
/// A store without an owner changes only when one comes.
const LOOK_PERIOD_WITHOUT_OWNER: Duration = Duration::from_millis(50);

/// One look at the store, which needs no access to the core.
pub(crate) struct Look {
    follower: Box<Follower>,
    update: Result<Update>,
}

impl Look {
    /// Waits for the device.
    pub(crate) fn run(&mut self) {
        self.update = self.follower.look();
    }
}

impl Core {
    /// When the next look is due, if the core follows an owner at all.
    pub(super) fn look_due(&self) -> Option<Duration> {
        let following = self.following.as_ref()?;
        Some(if self.wants_look() { Duration::ZERO } else { following.next_look })
    }

    /// Whether a reader is waiting for a look.
    pub(crate) fn wants_look(&self) -> bool {
        self.reads.looks.as_ref().is_some_and(|looks| looks.is_wanted())
    }

    /// Lends the follower out, if a look is due.
    #[inline]
    pub(crate) fn begin_look(&mut self) -> Option<Look> {
        self.look_due().filter(|&due| due <= self.storage.clock.elapsed())?;
        let follower = self.following.as_mut()?.follower.take()?;
        self.reads.looks.as_mut()?.begin();
        Some(Look { follower, update: Ok(Update::default()) })
    }

    /// Takes in what a look has found.
    pub(crate) fn end_look(&mut self, Look { follower, update }: Look) {
        let had_owner = self.following.as_ref().is_some_and(|following| following.has_owner);
        let has_owner = update.as_ref().map_or(had_owner, |update| update.has_owner);
        let applied = update
            .and_then(|update| self.apply(update))
            .map_err(|error| error.on(&self.storage.device));
        let failure = applied.clone().and_then(|()| follower.check_linked()).err();
        if failure.is_some() {
            self.partitions.notify_all();
        }
        if self.reads.looks.as_mut().is_some_and(|looks| looks.end(applied)) {
            self.events.push(Event::Read);
        }
        let next_look = self.storage.clock.elapsed()
            + if has_owner { LOOK_PERIOD } else { LOOK_PERIOD_WITHOUT_OWNER };
        self.following =
            Some(Following { follower: Some(follower), next_look, has_owner, failure });
    }

    fn apply(&mut self, Update { groups, reloaded, has_gap, .. }: Update) -> Result<()> {
        if groups.is_empty() && reloaded.is_none() {
            return Ok(());
        }
        self.storage.queue.measure();
        let applied = groups.iter().try_for_each(|group| self.partitions.apply(group, drop));
        self.partitions.catch_heads_up();
        let Some(reloaded) = reloaded else {
            return applied.map_err(|_| Damage::new(Part::Wal, Extent::default()).into());
        };
        let Opened { mut storage, partitions, checkpoints, .. } = *reloaded;
        let old = mem::replace(&mut self.partitions, partitions);
        self.partitions.take_readers_from(old);
        self.storage.swap_space(&mut storage);
        self.checkpoints = checkpoints;
        self.scrubs.overtake();
        if has_gap || applied.is_err() {
            self.reads.note_gap();
        }
        Ok(())
    }

    /// Whether more records can come at a partition's end. A read-only core gets them from an owner,
    /// and with `through_restarts` also from one who is yet to open the store.
    pub(crate) fn expects_more(&self, through_restarts: bool) -> Result<bool> {
        match (self.check_writable(), &self.following) {
            (Err(Error::ReadOnly), None) => Ok(false),
            (Err(Error::ReadOnly), Some(following))
                if !following.has_owner && !through_restarts =>
            {
                Ok(false)
            }
            (Err(Error::ReadOnly), Some(following)) => {
                following.failure.clone().map_or(Ok(true), Err)
            }
            (Err(halted @ Error::Halted(_)), _) => Err(halted),
            // A store that is closing has yet to acknowledge what is in flight.
            _ => Ok(true),
        }
    }
}
