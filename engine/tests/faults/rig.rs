//! A core on a simulated disk, with the verbs of the stories.

use std::ops::{Deref, DerefMut, Range, RangeBounds};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use barelog::polled::{Core, Cursor, Token, Writer};
use barelog::{
    Batch, Compression, Damage, Deallocate, Error, Options, Record, Result, Verification, verify,
};
use barelog_nvme::sim::{Config, Disk, Fault, Request};
use barelog_nvme::{Action, Address, Extent};

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const BLOCK: u64 = 4096;
/// The length of a record that travels in the WAL, and of one that is a body.
pub(crate) const SMALL: usize = 100;
pub(crate) const LARGE: usize = 70_000;
pub(crate) const SUPERBLOCKS: [u64; 2] = [0, 64 << 10];
pub(crate) const WAL: Range<u64> = 128 << 10..(128 << 10) + (1 << 20);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// The kinds of transfer. The last four are writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Io {
    Read,
    Flush,
    Grow,
    Superblock,
    Wal,
    Mirror,
    Data,
}

impl Io {
    fn of(request: &Request) -> Self {
        match request.action {
            Action::Read => Self::Read,
            Action::Flush => Self::Flush,
            Action::Grow => Self::Grow,
            _ if request.extent.start.0 < WAL.start => Self::Superblock,
            _ if request.extent.start.0 < WAL.end => Self::Wal,
            _ if is_mirror(request.extent) => Self::Mirror,
            _ => Self::Data,
        }
    }
}

/// Whether this is the block of one of the superblock's mirrors.
pub(crate) fn is_mirror(Extent { start, length }: Extent) -> bool {
    let first = WAL.end + 127 * BLOCK;
    length == BLOCK && (start.0 == first || (start.0 > first && start.0.is_power_of_two()))
}

/// A record that no other number gives.
pub(crate) fn record(number: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

pub(crate) fn records(numbers: Range<u64>, length: usize) -> Vec<Vec<u8>> {
    numbers.map(|number| record(number, length)).collect()
}

/// Small records, with a body now and then.
pub(crate) fn mixed(numbers: Range<u64>) -> Vec<Vec<u8>> {
    numbers.map(|number| record(number, if number % 3 == 1 { LARGE } else { SMALL })).collect()
}

/// Lines that compress well.
pub(crate) fn text(numbers: Range<u64>) -> Vec<Vec<u8>> {
    let line = |number| format!("{number} GET /confidential/{} 200;", number % 7).repeat(4).into();
    numbers.map(line).collect()
}

/// An empty file for a backup, or for a copy of a store.
pub(crate) fn blank_file() -> Disk {
    Disk::new(as_file(orderly()))
}

/// A disk that finishes its transfers in order, at each poll.
pub(crate) fn orderly() -> Config {
    let mut config = Config::default();
    config.reorders = false;
    config
}

/// Options under which a group of up to 64 KiB is not packed, and so stays in the WAL.
pub(crate) fn seldom_packed() -> Options {
    Options::default().body_threshold(128 << 10)
}

/// The same disk as an empty file that can grow.
pub(crate) fn as_file(mut config: Config) -> Config {
    (config.size, config.grows_to) = (0, Some(1 << 30));
    config
}

/// Disks that reorder, each in its own way, with and without FUA.
pub(crate) fn disks(count: u64) -> impl Iterator<Item = Config> {
    (0..count).map(|seed| {
        let mut config = Config::default();
        (config.seed, config.native_fua) = (seed, seed % 2 == 0);
        config
    })
}

pub(crate) fn damage_of<T: std::fmt::Debug>(result: Result<T>) -> Damage {
    match result {
        Err(Error::Damaged(damage)) => *damage,
        other => panic!("damage was expected, not {other:?}"),
    }
}

pub(crate) struct Rig {
    pub(crate) disk: Disk,
    options: Options,
    opens: u64,
    core: Option<Core>,
    seen: Arc<Mutex<Vec<(Io, Extent)>>>,
}

impl Deref for Rig {
    type Target = Core;

    fn deref(&self) -> &Core {
        self.core.as_ref().expect("the store is open")
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Core {
        self.core.as_mut().expect("the store is open")
    }
}

/// Opening, closing and crashing.
impl Rig {
    pub(crate) fn new() -> Self {
        Self::on(orderly())
    }

    pub(crate) fn on(config: Config) -> Self {
        Self::with(config, Options::default())
    }

    pub(crate) fn with(config: Config, options: Options) -> Self {
        // The stories count writes, and some need old data to stay where it was.
        Self::unadjusted(
            config,
            options.wal_size(WAL.end - WAL.start).deallocate(Deallocate::Never),
        )
    }

    pub(crate) fn unadjusted(config: Config, options: Options) -> Self {
        let disk = Disk::new(config);
        let mut rig = Self { disk, options, opens: 0, core: None, seen: Arc::default() };
        rig.create();
        rig.heal();
        rig
    }

    /// A rig for the store that another disk holds.
    pub(crate) fn of(disk: Disk, options: Options) -> Self {
        let mut rig = Self { disk, options, opens: 0, core: None, seen: Arc::default() };
        rig.open_intact();
        rig
    }

    pub(crate) fn options(&mut self) -> Options {
        self.opens += 1;
        self.options.clone().seed(self.opens)
    }

    pub(crate) fn create(&mut self) {
        let options = self.options().overwrite(true);
        self.core = Some(Core::create(self.disk.open().unwrap(), options).unwrap());
    }

    pub(crate) fn open(&mut self) -> Result<()> {
        self.core = Some(Core::open(self.disk.open()?, self.options())?);
        Ok(())
    }

    pub(crate) fn open_read_only(&mut self) -> Result<()> {
        self.core = Some(Core::open(self.disk.open()?, self.options().read_only(true))?);
        Ok(())
    }

    pub(crate) fn close(&mut self) -> Result<()> {
        self.core.take().expect("the store is open").close()
    }

    pub(crate) fn verify(&mut self) -> Result<Verification> {
        verify(self.disk.open()?, self.options(), |_| {})
    }

    pub(crate) fn cut_power(&mut self) {
        self.disk.cut_power();
        self.core = None;
        self.heal();
    }

    pub(crate) fn kill(&mut self) {
        self.disk.kill();
        self.core = None;
        self.heal();
    }

    /// Cuts the power, and opens the store again.
    #[track_caller]
    pub(crate) fn crash(&mut self) {
        self.cut_power();
        self.open_intact();
    }

    /// Closes the store, and opens it again.
    #[track_caller]
    pub(crate) fn reopen(&mut self) {
        self.close().unwrap();
        self.open_intact();
    }

    /// Nothing may be lost or leaked. A crash may have torn one copy of the superblock.
    #[track_caller]
    pub(crate) fn open_intact(&mut self) {
        let damage = self.verify().unwrap().damage;
        assert!(damage.iter().all(|damage| damage.redundant), "{damage:?}");
        self.open().unwrap();
    }
}

/// Writing and reading.
impl Rig {
    pub(crate) fn writer(&mut self, name: &str) -> Writer {
        let partition = self.insist(|core| core.partition(name)).unwrap();
        Core::writer(self, partition).unwrap()
    }

    /// Asks again for as long as the store is busy.
    pub(crate) fn insist<T>(&mut self, mut ask: impl FnMut(&mut Core) -> Result<T>) -> Result<T> {
        for _ in 0..100_000 {
            match ask(self) {
                Err(Error::Busy(_)) => self.wait(SECOND),
                answer => return answer,
            }
        }
        panic!("the store stays busy: {:?}", ask(self).err());
    }

    /// Submits a change and waits for its outcome.
    pub(crate) fn run(&mut self, submit: impl FnMut(&mut Core) -> Result<Token>) -> Result<()> {
        let token = self.insist(submit)?;
        self.wait_for(&token)
    }

    pub(crate) fn commit_batch(&mut self, batch: &mut Batch) -> Result<()> {
        self.run(|core| core.submit(batch))
    }

    pub(crate) fn checkpoint(&mut self) -> Result<()> {
        self.run(Core::checkpoint)
    }

    pub(crate) fn compress(&mut self, name: &str, compression: Compression) {
        let writer = self.writer(name);
        self.commit_batch(Batch::new().set_compression(writer, compression)).unwrap();
    }

    /// Appends the records as one batch, and waits for it.
    #[track_caller]
    pub(crate) fn store_batch(&mut self, name: &str, records: &[Vec<u8>]) {
        let writer = self.writer(name);
        self.run(|core| core.append_many(&writer, records)).unwrap();
    }

    /// Appends each record, and waits for none.
    pub(crate) fn send(&mut self, name: &str, records: &[Vec<u8>]) -> Vec<Token> {
        let writer = self.writer(name);
        let send = |record: &Vec<u8>| self.insist(|core| core.append(&writer, record)).unwrap();
        records.iter().map(send).collect()
    }

    /// Appends each record in a group of its own, and waits for it.
    #[track_caller]
    pub(crate) fn store(&mut self, name: &str, records: &[Vec<u8>]) {
        let writer = self.writer(name);
        for record in records {
            self.run(|core| core.append(&writer, record)).unwrap();
        }
    }

    /// Polls until nothing is left to do, which includes the seal.
    pub(crate) fn settle(&mut self) {
        while !self.is_idle() {
            self.wait(SECOND);
        }
    }

    /// Lets this many seconds go by, and does what falls due in each.
    pub(crate) fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.disk.advance(SECOND);
            self.poll();
            self.settle();
        }
    }

    /// Polls for a moment that no stall of a second ends in.
    pub(crate) fn linger(&mut self) {
        (0..100).for_each(|_| self.poll());
    }

    pub(crate) fn next(&mut self, cursor: &mut Cursor) -> Option<Result<Record>> {
        loop {
            match self.read(cursor) {
                Poll::Ready(found) => return found,
                Poll::Pending => self.wait(SECOND),
            }
        }
    }

    pub(crate) fn cursor(&self, name: &str, offsets: impl RangeBounds<u64>) -> Cursor {
        Cursor::new(self.existing_partition(name).unwrap(), offsets)
    }

    /// The records that can be read, and the damage among them.
    pub(crate) fn scan(&mut self, name: &str) -> (Vec<Record>, Vec<Damage>) {
        let (mut cursor, mut found) = (self.cursor(name, ..), (Vec::new(), Vec::new()));
        while let Some(next) = self.next(&mut cursor) {
            match next {
                Ok(record) => found.0.push(record),
                error => found.1.push(damage_of(error)),
            }
        }
        found
    }

    /// All records of a partition, which need not exist.
    #[track_caller]
    pub(crate) fn contents(&mut self, name: &str) -> Vec<Vec<u8>> {
        if self.existing_partition(name).is_err() {
            return Vec::new();
        }
        let (records, damage) = self.scan(name);
        assert_eq!(damage, []);
        assert!(records.iter().map(Record::offset).eq(self.bounds(name)));
        records.iter().map(|record| record.to_vec()).collect()
    }

    pub(crate) fn bounds(&self, name: &str) -> Range<u64> {
        self.offsets(self.existing_partition(name).unwrap()).unwrap()
    }

    pub(crate) fn value(&self, name: &str, key: &[u8]) -> Option<Vec<u8>> {
        self.metadata(self.existing_partition(name).ok()?, key).unwrap().map(<[u8]>::to_vec)
    }

    #[track_caller]
    pub(crate) fn assert_holds(&mut self, name: &str, expected: &[Vec<u8>]) {
        assert_eq!(self.assert_prefix(name, expected, 0), expected.len(), "records in {name}");
    }

    /// The partition must hold the first of `sent`, and at least `least`. Returns how many.
    #[track_caller]
    pub(crate) fn assert_prefix(&mut self, name: &str, sent: &[Vec<u8>], least: usize) -> usize {
        let found = self.contents(name);
        assert!(sent.starts_with(&found), "the {} records of {name} are no prefix", found.len());
        assert!(found.len() >= least, "{name} has {} of {least} acknowledged", found.len());
        found.len()
    }
}

/// How many of the tokens say "stored". They must be the first ones.
pub(crate) fn acknowledged(tokens: &[Token]) -> usize {
    let stored = |token: &&Token| matches!(token.outcome(), Some(Ok(())));
    let count = tokens.iter().take_while(stored).count();
    assert_eq!(tokens.iter().filter(stored).count(), count, "a token resolved out of order");
    count
}

/// Faults, and what the disk has seen.
impl Rig {
    /// Has `choose` pick faults, by a transfer's kind and how many of that kind came before it.
    /// It begins a new list of what is [`seen`](Self::seen).
    pub(crate) fn inject(
        &self,
        mut choose: impl FnMut(Io, usize) -> Option<Fault> + Send + 'static,
    ) {
        let (seen, mut counts) = (Arc::clone(&self.seen), [0; 7]);
        seen.lock().unwrap().clear();
        self.disk.inject(move |request| {
            let io = Io::of(request);
            seen.lock().unwrap().push((io, request.extent));
            counts[io as usize] += 1;
            choose(io, counts[io as usize] - 1)
        });
    }

    pub(crate) fn fail_nth(&self, kind: Io, nth: usize, fault: Fault) {
        self.inject(move |io, before| (io == kind && before == nth).then_some(fault));
    }

    pub(crate) fn fail_all(&self, kind: Io, fault: Fault) {
        self.inject(move |io, _| (io == kind).then_some(fault));
    }

    /// Gives the fault to the transfer after this many, of those that are not reads.
    pub(crate) fn fail_step(&self, step: usize, fault: Fault) {
        let mut steps = 0..;
        self.inject(move |io, _| (io != Io::Read && steps.next() == Some(step)).then_some(fault));
    }

    pub(crate) fn heal(&self) {
        self.inject(|_, _| None);
    }

    /// The transfers of a kind since the last injection or healing.
    pub(crate) fn seen(&self, kind: Io) -> Vec<Extent> {
        self.seen.lock().unwrap().iter().filter(|seen| seen.0 == kind).map(|seen| seen.1).collect()
    }

    pub(crate) fn image(&self) -> Vec<u8> {
        self.disk.peek(Extent::new(Address(0), self.disk.size()))
    }

    /// Puts an earlier [`image`](Self::image) back.
    pub(crate) fn restore(&self, image: &[u8]) {
        self.disk.poke(Address(0), image);
    }

    pub(crate) fn zero(&self, address: u64) {
        self.disk.poke(Address(address / BLOCK * BLOCK), &[0; BLOCK as usize]);
    }

    pub(crate) fn flip(&self, address: u64) {
        let byte = self.disk.peek(Extent::new(Address(address), 1))[0];
        self.disk.poke(Address(address), &[byte ^ 1 << (address % 8)]);
    }
}

/// Appends records, each in a group of its own, until the WAL is full behind a checkpoint that is slow.
pub(crate) fn fill_wal(rig: &mut Rig, name: &str) -> Vec<Vec<u8>> {
    let (writer, mut stored) = (rig.writer(name), Vec::new());
    let mut stall = Some(Fault::Stall(10 * SECOND));
    rig.disk.inject(move |request| {
        stall.take_if(|_| request.extent.start.0 < WAL.start && request.action.is_write())
    });
    loop {
        // The checkpoint begins beyond the middle, so that no other is due after it. Single blocks then leave no gap.
        let record = record(stored.len() as u64, if stored.len() < 20 { 28_000 } else { 3900 });
        match rig.append(&writer, &record) {
            Ok(token) => rig.wait_for(&token).unwrap(),
            Err(Error::Busy(_)) => return stored,
            Err(error) => panic!("{error}"),
        }
        stored.push(record);
    }
}
