//! A snapshot is held while the store goes on, and then backed up and restored elsewhere.
//! A run's second backup is incremental.

use barelog::polled::{Core, Snapshot};
use barelog::{BackupError, Error, restore_chain};
use barelog_nvme::sim::{Config, Disk};

use crate::contents::Partition;
use crate::observe::Observed;
use crate::tally::Event;
use crate::workload::Life;

/// Each takes about as long as a dozen lives.
const BACKUPS_IN_A_RUN: u32 = 2;

/// A snapshot, and by name what it must hold.
pub type Held = (Snapshot, Vec<Option<Partition>>);

fn empty_file() -> Disk {
    let mut config = Config::default();
    (config.size, config.grows_to) = (0, Some(64 << 20));
    Disk::new(config)
}

impl Life<'_, '_> {
    pub fn go_on_with_backup(&mut self) {
        if self.world.backups < BACKUPS_IN_A_RUN && !self.world.profile.lies() {
            match self.snapshot.take() {
                None => self.snapshot = self.take_snapshot(),
                Some(held) => self.back_up(held),
            }
        }
    }

    fn take_snapshot(&mut self) -> Option<Held> {
        self.rest();
        let names = 0..self.world.profile.partitions;
        let expected = names.map(|name| self.world.model.head(name)).collect();
        let taken = self.core.checkpoint().and_then(|token| self.core.wait_for(&token));
        let taken = taken.and_then(|()| self.core.snapshot());
        Some((taken.map_err(|error| self.world.expect_fault(&error)).ok()?, expected))
    }

    fn back_up(&mut self, (snapshot, expected): Held) {
        let (file, target) = (empty_file(), empty_file());
        self.world.backups += 1;
        let made = match self.world.chain.last() {
            Some(base) => snapshot.backup_since(base.open().unwrap(), file.open().unwrap(), |_| {}),
            None => snapshot.backup(file.open().unwrap(), |_| {}),
        };
        match made {
            Ok(_) => self.world.chain.push(file),
            Err(Error::Backup(BackupError::Overtaken)) if self.core.metrics().busy > 0 => return,
            Err(error) => return self.world.expect_fault(&error),
        }
        let options = self.world.profile.options.clone().seed(self.world.random.u64(..));
        let chain = self.world.chain.iter().map(|file| file.open().unwrap());
        restore_chain(chain, target.open().unwrap(), options.clone(), |_| {}).unwrap();
        let mut core = Core::open(target.open().unwrap(), options.read_only(true)).unwrap();
        for (name, expected) in (0..).zip(expected) {
            let observed = Observed::read(&mut core, name).unwrap();
            let same = Observed::shows(observed.as_ref(), expected.as_ref(), self.world.now());
            assert!(same, "the backup holds {observed:?} of {name}, and not {expected:?}");
            assert!(!observed.is_some_and(|observed| observed.has_damage()));
        }
        self.world.tally.count(Event::BackupRestored);
        self.world.tally.add(Event::ChainRestored, u64::from(self.world.chain.len() > 1));
    }
}
