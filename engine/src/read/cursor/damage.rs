//! Decides whether a cursor reports damage, or doubts it because another process writes the store.

use barelog_segments::Offset;

use super::{Cursor, ReadAhead};
use crate::read::looks::{Doubt, Stage};
use crate::{Damage, Error, Part};

impl Cursor {
    /// Takes the error of a refill, and returns it if the caller is to have it now.
    pub(in crate::read) fn meet(&mut self, error: Error) -> Option<Error> {
        let (damage, end) = match &error {
            Error::Damaged(damage) if damage.part == Part::Index => {
                ((**damage).clone(), damage.records.as_ref().map(|(_, lost)| lost.end))
            }
            Error::Unreadable { cause, .. } => (Damage::new(Part::Records, cause.extent), None),
            _ => return Some(error),
        };
        if self.doubts(&damage) {
            return None;
        }
        let (Some(end), Some(start)) = (end, self.next) else { return Some(error) };
        self.skip_to(end);
        match &mut self.reverse {
            Some(reverse) => reverse.items.push((start, Err(error))),
            None if start.0 < end => return Some(error),
            None => {}
        }
        None
    }

    /// Whether the cursor must read again after a look at the store, before it believes this damage.
    fn doubts(&mut self, damage: &Damage) -> bool {
        let is_known = self
            .doubt
            .as_ref()
            .is_some_and(|doubt| doubt.offset == self.next && doubt.damage.is_same_as(damage));
        if is_known || self.seen.as_ref().is_none_or(|seen| seen.gaps.is_none()) {
            return false;
        }
        self.doubt = Some(Box::new(Doubt {
            offset: self.next,
            damage: damage.clone(),
            stage: Stage::Raised,
        }));
        (self.awaited, self.read_ahead) = (None, ReadAhead::default());
        self.drop_at_hand();
        true
    }

    /// Reports the records up to `end` as damaged and moves past them, unless that is in doubt or
    /// the cursor is past them already.
    pub(super) fn lose(&mut self, damage: Damage, end: Offset) -> Option<Error> {
        if damage.part == Part::Records && self.doubts(&damage) {
            return None;
        }
        let offsets = self.next.unwrap_or(end)..end;
        self.skip_to(end.0);
        let (name, device) = self.seen.as_ref().map_or(("", ""), |seen| (&seen.name, &seen.device));
        (!offsets.is_empty()).then(|| Error::from(damage.of(name, &offsets)).on(device))
    }
}
