//! One run: a disk and its model, through opens, lives and crashes.

use std::collections::BTreeSet;
use std::mem;
use std::sync::{Arc, Mutex};

use barelog::polled::Core;
use barelog::{Error, Options, Part, Recovery, Result, verify};
use barelog_nvme::sim::Disk;
use barelog_nvme::{Address, Clock, DeviceOptions, Extent, Queue};
use fastrand::Rng;

use crate::contents::{Between, Change, Partition, Payload, Time, time_of};
use crate::faults::{BLOCK, Injector, Kind, TIMEOUT, WAL_START};
use crate::model::{Model, Name, text_of};
use crate::neighbour::Neighbour;
use crate::observe::Observed;
use crate::profile::Profile;
use crate::tally::{Event, Tally};
use crate::workload::{Act, Life};
use crate::{format_1, slices};

/// Both copies of a catalog that lists one empty partition, with less to spare than any frame.
const EMPTY_CATALOG: u64 = 2 * 40;

pub struct World<'w> {
    pub profile: Profile,
    pub random: Rng,
    pub model: Model,
    pub tally: &'w mut Tally,
    /// The id of the next payload.
    pub payloads: u64,
    /// The names that were ever given a retention policy.
    pub retained: BTreeSet<Name>,
    /// No append was dated later.
    pub latest_date: Time,
    pub backups: u32,
    /// The backups so far, each made on the one before.
    pub chain: Vec<Disk>,
    pub neighbour: Option<Neighbour>,
    /// How often the store was opened for writing.
    pub lives: u32,
    clock: Arc<dyn Clock>,
    pub disk: Disk,
    injector: Arc<Mutex<Injector>>,
    /// Whether a transfer has gone wrong since the last open began.
    faulted: bool,
    crashed: bool,
    rotted: bool,
    traces: bool,
}

impl<'w> World<'w> {
    pub fn new(seed: u64, profile: Profile, tally: &'w mut Tally) -> Self {
        let (mut random, disk) = (Rng::with_seed(seed), Disk::new(profile.disk.clone()));
        if profile.is_in_slice {
            slices::divide(&disk);
        }
        let injector =
            Injector::attach(&disk, profile.start(), profile.plan.clone(), random.fork());
        let model = Model::new(profile.partitions);
        Self {
            profile,
            random,
            model,
            tally,
            payloads: 1,
            retained: BTreeSet::new(),
            latest_date: 0,
            backups: 0,
            chain: Vec::new(),
            neighbour: None,
            lives: 0,
            clock: disk.open().unwrap().clock(),
            disk,
            injector,
            faulted: false,
            crashed: false,
            rotted: false,
            traces: std::env::var_os("BARELOG_SEED").is_some(),
        }
    }

    /// Returns how many transfers could have had a fault.
    pub fn run(mut self) -> u64 {
        self.trace(format_args!("{:?}\n{:?}", self.profile.disk, self.profile.options));
        self.create();
        let survived =
            (0..self.profile.lives).all(|_| self.reopen().map(|core| self.live(core)).is_some());
        let transfers = self.injector.lock().unwrap().transfers;
        self.arm(false);
        if let Some(core) = survived.then(|| self.reopen()).flatten() {
            self.wind_up(core);
        }
        if self.profile.is_in_slice {
            slices::assert_other_is_blank(&self.disk);
        }
        self.note_faults();
        transfers
    }

    /// Tells the story of a run that is being replayed.
    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.traces {
            println!("{line}");
        }
    }

    pub fn now(&self) -> Time {
        time_of(self.clock.now())
    }

    pub fn has_faulted(&mut self) -> bool {
        self.note_faults();
        self.faulted
    }

    pub fn arm(&self, armed: bool) -> bool {
        mem::replace(&mut self.injector.lock().unwrap().armed, armed)
    }

    fn note_faults(&mut self) {
        let size = self.disk.size();
        let mut injector = self.injector.lock().unwrap();
        injector.disk_size = size;
        for kind in injector.fired.drain(..) {
            self.trace(format_args!("fault: {kind:?}"));
            self.tally.count(Event::Fault(kind));
            self.tally.add(Event::PowerCut, u64::from(kind == Kind::CutPower));
            self.tally.add(Event::Kill, u64::from(kind == Kind::Kill));
            self.crashed |= matches!(kind, Kind::CutPower | Kind::Kill);
            self.neighbour.take_if(|_| !matches!(kind, Kind::Kill | Kind::Slow));
            self.faulted |= !kind.is_silent() && !matches!(kind, Kind::Slow | Kind::CompleteLate);
        }
    }

    /// Checks that an error has a cause.
    pub fn expect_fault(&mut self, error: &Error) {
        self.note_faults();
        let bug = matches!(error, Error::CheckpointFailed(cause) if matches!(**cause, Error::Unproven(_)));
        assert!(self.faulted && !bug, "an error with no fault behind it: {error}");
    }

    /// A queue, once no write of an earlier one can land, and the options for an open.
    fn device(&mut self, read_only: bool) -> (Queue, Options) {
        self.note_faults();
        (self.faulted, self.crashed) = (false, false);
        let mut device = DeviceOptions::default();
        (device.read_only, device.timeout) = (read_only, TIMEOUT);
        device.punch_holes = self.random.bool();
        device.depth = [4, 128, 128][self.random.usize(..3)];
        let queue = self.disk.open_with(&device).unwrap_or_else(|_| {
            self.tally.count(Event::OpenWaitedForLateWrite);
            self.disk.advance(4 * TIMEOUT);
            self.disk.open_with(&device).unwrap()
        });
        let upgrades =
            self.profile.upgrade_from.is_some_and(|from| from <= self.lives && self.random.bool());
        let options = self.profile.options.clone().read_only(read_only).upgrade(upgrades);
        // A slice whose queue was dropped with a transfer in the device stays locked in that process.
        let queue = self.narrow(queue).unwrap_or_else(|_| {
            self.disk.kill();
            self.narrow(self.disk.open_with(&device).unwrap()).unwrap()
        });
        (queue, options.seed(self.random.u64(..)))
    }

    /// Turns a queue on the whole disk into one on the store's part of it.
    pub fn narrow(&self, device: Queue) -> Result<Queue> {
        if !self.profile.is_in_slice {
            return Ok(device);
        }
        let armed = self.arm(false);
        let slice = slices::of_store(&device);
        self.arm(armed);
        slice
    }

    fn create(&mut self) {
        let is_old = self.profile.upgrade_from.is_some();
        // Were a superblock's first write lost, there would be no store to hold to account.
        let armed = self.arm(!self.profile.lies() && !is_old);
        loop {
            let (queue, options) = self.device(false);
            let options = if is_old { options.wal_size(1 << 20) } else { options };
            match Core::create(queue, options.overwrite(true)) {
                Ok(core) if is_old => {
                    core.close().unwrap();
                    let store =
                        Extent::between(Address(self.profile.start()), Address(self.disk.size()));
                    break format_1::downgrade(&self.disk, store);
                }
                Ok(_) => break,
                Err(error) => self.expect_fault(&error),
            }
            self.arm(false);
        }
        self.arm(armed);
    }

    /// Opens the store until that works, and checks all that it holds. Returns `None` if it is
    /// refused for damage that the device's lie explains.
    fn reopen(&mut self) -> Option<Core> {
        let mut failures = 0;
        loop {
            let read_only = self.random.u8(..8) == 0;
            let armed = self.arm(false);
            let faulty =
                armed && failures < 4 && (self.profile.plan.is_once() || self.random.u8(..3) == 0);
            self.arm(faulty);
            let (queue, options) = self.device(read_only);
            let opened = Core::open(queue, options).and_then(|core| self.check(core, read_only));
            self.arm(armed);
            self.trace(format_args!(
                "open (read-only: {read_only}): {:?}",
                opened.as_ref().map(Core::recovery)
            ));
            match opened {
                Ok(core) if !read_only => return Some(core),
                Ok(_) => self.tally.count(Event::OpenReadOnly),
                Err(Error::Damaged(damage)) if self.profile.lies() => {
                    self.tally
                        .add(Event::OpenRefusedCorruptWal, u64::from(damage.part == Part::Wal));
                    return None;
                }
                Err(
                    error @ (Error::Damaged(_)
                    | Error::NotAStore
                    | Error::Blank
                    | Error::CutShort { .. }),
                ) => {
                    panic!("the store does not open: {error}")
                }
                Err(error) => {
                    self.expect_fault(&error);
                    self.tally.count(Event::CrashDuringRecovery);
                    failures += 1;
                    self.crash();
                }
            }
        }
    }

    /// Compares a store that was just opened with the model. A writable open decides what was unknown.
    fn check(&mut self, mut core: Core, read_only: bool) -> Result<Core> {
        self.count_branches(core.recovery());
        let handed_over = !read_only && !core.recovery().clean && core.metrics().checkpoints == 0;
        self.tally.add(Event::OpenHandedOver, u64::from(handed_over));
        let observed = (0..self.profile.partitions).map(|name| Observed::read(&mut core, name));
        let observed = observed.collect::<Result<Vec<_>>>()?;
        let damaged = observed.iter().flatten().any(Observed::has_damage);
        assert!(!damaged || self.profile.lies(), "records are damaged, and the device never lied");
        self.tally.add(Event::ReadFoundDamage, u64::from(damaged));

        self.model.now = self.now();
        let chosen = self.model.explain(|name, expected| {
            Observed::shows(observed[usize::from(name)].as_ref(), expected, self.model.now)
        });
        let chosen = chosen.unwrap_or_else(|| {
            let stored: Vec<_> = self.model.stored.iter().map(|stored| stored.as_ref().map(|stored| stored.offsets())).collect();
            let undecided: Vec<_> = self.model.undecided.iter().map(|submission| &submission.changes).collect();
            panic!("the store holds {observed:?}\nbut acknowledged were {stored:?}\nand undecided {undecided:?}")
        });
        if !read_only {
            let touched: Vec<_> =
                self.model.undecided.iter().flat_map(|submission| submission.names()).collect();
            for (submission, stored) in mem::take(&mut self.model.undecided).into_iter().zip(chosen)
            {
                let reported = submission.token.as_ref().and_then(|token| token.outcome());
                self.tally.add(
                    Event::Unknown,
                    u64::from(matches!(reported, Some(Err(Error::Unknown(_))))),
                );
                self.tally.count(if stored {
                    Event::UnknownFoundStored
                } else {
                    Event::UnknownFoundMissing
                });
                if submission.is_install() {
                    self.tally.count(if stored {
                        Event::InstallFoundStored
                    } else {
                        Event::InstallFoundMissing
                    });
                }
                if stored {
                    self.model.apply(&submission);
                }
            }
            // A record that was stored and then dropped looks like one that was never stored.
            let latest = self.latest_date.max(self.model.now);
            for name in touched {
                if let Some(stored) = &mut self.model.stored[usize::from(name)] {
                    stored.time = Between { earliest: 0, latest };
                }
            }
        }
        Ok(core)
    }

    fn count_branches(&mut self, recovery: &Recovery) {
        let repaired = |part| recovery.damaged_copies.iter().any(|copy| copy.part == part);
        let branches = [
            (Event::OpenClean, recovery.clean),
            (Event::OpenReplayed, recovery.groups > 0),
            (Event::OpenCutTornGroup, recovery.torn_tail.is_some_and(|tail| !tail.lacks_body)),
            (Event::OpenCutMissingBody, recovery.torn_tail.is_some_and(|tail| tail.lacks_body)),
            (Event::OpenKeptUnconfirmedGroup, recovery.unconfirmed_groups > 0),
            (Event::OpenCopiedBody, recovery.unconfirmed_bodies > 0),
            (Event::OpenRepairedSuperblock, repaired(Part::Superblock)),
            (Event::OpenRepairedCatalog, repaired(Part::Catalog)),
        ];
        self.tally.count_those(branches);
    }

    fn live(&mut self, core: Core) {
        let (steps, lies) =
            (self.random.u32(self.profile.steps / 4..=self.profile.steps), self.profile.lies());
        let before = core.info();
        self.lives += 1;
        let mut life = Life::new(self, core);
        let mut steps_since_halt = 0;
        for _ in 0..steps {
            let acts = &life.world.profile.acts;
            let act = acts[life.world.random.usize(..acts.len())];
            life.act(act);
            steps_since_halt += u32::from(life.halted);
            if steps_since_halt > 5 || !life.world.disk.is_connected() {
                break;
            }
        }
        let (metrics, after) = (life.core.metrics(), life.core.info());
        assert_eq!(
            after.superblocks + after.wal + after.used + after.dead + after.unused,
            after.size
        );
        life.world.tally.add(Event::Checkpoint, metrics.checkpoints);
        life.world.tally.count_those([
            (Event::Packed, metrics.packed_bytes > 0),
            (Event::Compacted, metrics.compacted_bytes > 0),
            (Event::Compressed, after.partitions.iter().any(|it| it.bytes < it.original_bytes)),
            (Event::Encrypted, after.encrypted),
            (Event::InSlice, life.world.profile.is_in_slice),
            (Event::OfFormat1, after.can_upgrade),
            (Event::Upgraded, life.world.profile.upgrade_from.is_some() && !after.can_upgrade),
            (Event::FileShrank, after.size < before.size),
            (Event::WalGrew, after.wal > before.wal),
            (Event::WalShrank, after.wal < before.wal),
        ]);
        if lies {
            // Without a seal after the lie, a loss in the last groups would look like a torn write.
            let armed = life.world.arm(false);
            life.rest();
            let _ = (0..life.world.profile.partitions).any(|name| {
                life.writer(name)
                    .is_some_and(|(_, writer)| life.submit(name, writer, vec![Change::Trim(0)]))
            });
            life.rest();
            life.world.arm(armed);
        }

        let core = life.end();
        match self.random.u8(..12) {
            0 => self.close(core),
            1 => drop(core),
            _ => {
                self.crash();
                drop(core);
            }
        }
        self.settle(|_, _, _| {});
        let mut tokens =
            self.model.undecided.iter().filter_map(|submission| submission.token.as_ref());
        assert!(
            tokens.all(|token| token.outcome().is_some()),
            "a token outlives its core unresolved"
        );
        self.damage();
    }

    fn close(&mut self, core: Core) {
        let closed = core.close();
        self.settle(|_, _, _| {});
        match closed {
            Err(error) => self.expect_fault(&error),
            Ok(()) => mem::take(&mut self.model.undecided).iter().for_each(|creation| {
                assert!(creation.token.is_none(), "a close succeeded, and an outcome is unknown");
                self.model.apply(creation);
            }),
        }
    }

    /// Takes the outcomes that have arrived into the model, and returns whether one is unknown.
    pub fn settle(&mut self, mut before_change: impl FnMut(Name, &Change, &Partition)) -> bool {
        self.model.now = self.now();
        let installs = self.model.undecided.iter().filter(|submission| submission.is_install());
        let outcomes = installs.filter_map(|install| install.token.as_ref()?.outcome());
        let refused = outcomes.filter(|outcome| matches!(outcome, Err(Error::NotStored(_))));
        self.tally.add(Event::InstallNotStored, refused.count() as u64);
        let (stored, failures) = self.model.settle(|name, change, old| {
            self.tally.count_change(change, old);
            old.inspect(|old| before_change(name, change, old));
        });
        self.tally.add(Event::Stored, stored);
        for error in failures.iter().filter(|error| !matches!(error, Error::Abandoned)) {
            self.trace(format_args!("outcome: {error}"));
            self.expect_fault(error);
            self.tally.add(Event::NotStored, u64::from(!error.is_unknown()));
        }
        failures.iter().any(Error::is_unknown)
    }

    /// Takes into the model that a partition durably begins at `first`.
    pub fn expire(
        &mut self,
        name: Name,
        first: u64,
        before_change: impl FnOnce(&Change, &Partition),
    ) {
        let (slot, change) = (&mut self.model.stored[usize::from(name)], Change::Expire(first));
        if let Some(old) = slot.as_ref().filter(|old| old.first < first) {
            self.tally.count_change(&change, Some(old));
            before_change(&change, old);
            change.apply(slot, self.model.now);
        }
    }

    fn crash(&mut self) {
        self.note_faults();
        let kills = self.random.u8(..3) == 0;
        // A crash in the middle of a transfer has been counted already.
        self.tally.add(if kills { Event::Kill } else { Event::PowerCut }, u64::from(!self.crashed));
        if kills { self.disk.kill() } else { self.cut_power() }
    }

    fn cut_power(&mut self) {
        self.disk.cut_power();
        self.neighbour = None;
    }

    /// Now and then harms the store at rest: one bit anywhere, or one of two good superblock copies.
    fn damage(&mut self) {
        if self.profile.rots && !self.rotted && self.random.u8(..3) == 0 {
            let written =
                |&block: &u64| self.disk.peek(Extent::new(Address(block * BLOCK), 16)) != [0; 16];
            let blocks: Vec<_> = (0..self.disk.size() / BLOCK).filter(written).collect();
            let at = Address(
                blocks[self.random.usize(..blocks.len())] * BLOCK
                    + (self.random.u64(..BLOCK) >> self.random.u8(..8)),
            );
            self.disk.poke(at, &[self.disk.peek(Extent::new(at, 1))[0] ^ 1 << self.random.u8(..8)]);
            self.rotted = true;
            self.tally.count(Event::BitRot);
        } else if !self.profile.lies() && self.random.u32(..self.profile.lives.min(24)) < 3 {
            // After a power cut, what reads back is what the medium has.
            self.cut_power();
            let armed = self.arm(false);
            let (queue, options) = self.device(true);
            if Core::open(queue, options).unwrap().recovery().damaged_copies.is_empty() {
                let copy = self.profile.start() + WAL_START / 2 * self.random.u64(..2);
                self.disk.poke(Address(copy), &[0; BLOCK as usize]);
                self.tally.count(Event::SuperblockCopyDestroyed);
            }
            self.arm(armed);
        }
    }

    /// With no more faults: the store verifies, gives all its space back, and takes appends again.
    fn wind_up(&mut self, core: Core) {
        core.close().unwrap();
        let (queue, options) = self.device(true);
        let found = verify(queue, options, |_| {}).unwrap();
        if self.profile.lies() && !found.damage.is_empty() {
            return;
        }
        assert_eq!(found.damage, []);

        let Some(core) = self.reopen() else { return };
        let mut life = Life::new(self, core);
        let acts = [Act::AppendLarge, Act::Append, Act::Poll, Act::Truncate, Act::Install];
        acts.repeat(5).into_iter().for_each(|act| life.act(act));
        life.discard_install();
        life.rest();
        for name in 0..life.world.profile.partitions {
            while life.core.existing_partition(&text_of(name)).is_ok() {
                life.rest();
                life.writer(name)
                    .map(|(_, writer)| life.submit(name, writer, vec![Change::Delete]));
            }
        }
        life.act(Act::Checkpoint);
        life.rest();
        // A few more changes bring a new snapshot, and the end of the old catalog.
        let (_, writer) = life.writer(0).unwrap();
        let least_used = (0..5).map(|_| {
            life.submit(0, writer, vec![Change::Trim(0)]);
            life.act(Act::Checkpoint);
            life.rest();
            life.core.info().used
        });
        assert!(least_used.min() <= Some(EMPTY_CATALOG), "space is leaked");
        let record = vec![Payload { id: 1, length: 100_000 }];
        assert!(
            (0..3).any(|_| life.submit(
                0,
                writer,
                vec![Change::Append(life.world.append(record.clone()))]
            ) || {
                life.rest();
                false
            }),
            "an empty store takes no append"
        );
        life.drain();
    }
}
