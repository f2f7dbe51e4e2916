//! A reader in another process, which outlives the store's owners, and looks only now and then.

use std::time::Duration;

use barelog::polled::{Core, Cursor};
use barelog::{Error, Result};

use crate::model::{Name, text_of};
use crate::observe::{Observed, next_record};
use crate::tally::Event;
use crate::workload::Life;

pub struct Neighbour {
    core: Core,
    /// The life of the store in which it was opened.
    since: u32,
}

impl Life<'_, '_> {
    pub fn read_beside(&mut self) {
        if self.world.has_faulted() || self.world.profile.lies() {
            return;
        }
        let neighbour = self.world.neighbour.take().map_or_else(|| self.open_beside(), Ok);
        let read = neighbour.and_then(|mut neighbour| {
            let name = self.world.random.u8(..self.world.profile.partitions);
            self.read_what_it_has(&mut neighbour.core, name)?;
            if self.world.random.u8(..4) == 0 {
                self.catch_up(&mut neighbour.core)?;
            }
            let has_restarted = neighbour.since < self.world.lives;
            self.world.tally.add(Event::ReadBesideAfterRestart, has_restarted.into());
            Ok(neighbour)
        });
        match read {
            Ok(neighbour) if !self.world.has_faulted() => self.world.neighbour = Some(neighbour),
            Ok(_) => {}
            Err(error) => self.world.expect_fault(&error),
        }
    }

    fn open_beside(&mut self) -> Result<Neighbour> {
        let options = self.world.profile.options.clone().read_only(true);
        let core = Core::open(self.world.narrow(self.world.disk.open_beside_writer()?)?, options)?;
        Ok(Neighbour { core, since: self.world.lives })
    }

    /// However old its view is, it gives only what was acknowledged, and finds no damage.
    fn read_what_it_has(&mut self, core: &mut Core, name: Name) -> Result<()> {
        let Ok(partition) = core.existing_partition(&text_of(name)) else { return Ok(()) };
        let (cursor, backwards) = (Cursor::new(partition, ..), self.world.random.bool());
        let (mut cursor, mut last) = (if backwards { cursor.reverse() } else { cursor }, None);
        while let Some(next) = next_record(core, &mut cursor) {
            let record = match next {
                Err(Error::Trimmed { .. } | Error::Truncated | Error::StaleHandle) => {
                    self.world.tally.count(Event::ReadBesideOvertaken);
                    break;
                }
                next => next?,
            };
            let offset = record.offset();
            let before = if backwards { offset + 1 } else { offset.wrapping_sub(1) };
            assert_eq!(last.replace(offset).unwrap_or(before), before, "a read skips or repeats");
            let stored = self.world.model.history.get(&(name, offset));
            let is_known = stored.into_iter().flatten().any(|payload| payload.matches(&record));
            assert!(is_known || self.world.has_faulted(), "{record:?} was never acknowledged");
            self.world.tally.count(Event::ReadBeside);
        }
        Ok(())
    }

    /// Once the owner is at rest, one look shows all that it has.
    fn catch_up(&mut self, core: &mut Core) -> Result<()> {
        self.rest();
        let until = self.world.now() + 60_000;
        while self.world.now() < until {
            core.wait(Duration::from_millis(10));
        }
        core.poll();
        for name in 0..self.world.profile.partitions {
            let observed = Observed::read(core, name)?;
            if self.world.has_faulted() || self.world.model.pending(name).next().is_some() {
                continue;
            }
            let expected = self.world.model.stored[usize::from(name)].as_ref();
            let same = Observed::shows(observed.as_ref(), expected, self.world.now());
            assert!(same, "a reader beside sees {observed:?} of {name}, and not {expected:?}");
            assert!(!observed.is_some_and(|observed| observed.has_damage()));
            self.world.tally.count(Event::ReadBesideCaughtUp);
        }
        Ok(())
    }
}
