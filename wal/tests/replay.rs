//! Replay's decision table, for each combination of its inputs.

use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::{Address, Extent, Pool, Queue, Salt};
use barelog_wal::{
    BodyWork, Cost, GroupLimits, Log, Mark, Memory, OpenId, Pipeline, ReplayError, Ring, WalExtent,
    replay,
};

const BLOCK: u64 = 4096;
fn ring_with(salt: u64) -> Ring {
    // The second part lies before the first, so that a group may span two parts and wrap too.
    let parts =
        [Extent::new(Address(6 * BLOCK), 11 * BLOCK), Extent::new(Address(BLOCK), 5 * BLOCK)];
    Ring::new(&parts, 0, 4096, Salt(salt))
}

fn ring() -> Ring {
    ring_with(7)
}

const OPEN: OpenId = OpenId(1);

/// One open's writing end. Each group is two blocks of one byte.
struct Run {
    queue: Queue,
    pool: Pool,
    log: Log,
}

impl Run {
    fn new(disk: &Disk, open: OpenId, at: Mark) -> Self {
        let queue = disk.open().unwrap();
        let limits = GroupLimits { wal_extent: WalExtent(u64::MAX), body_work: BodyWork(0) };
        let log = Log::new(ring(), open, (at, at), limits, Pipeline { depth: 4, overlap_from: 0 });
        Self { pool: queue.pool(1 << 20), queue, log }
    }

    /// Puts a group on the disk without proving it.
    fn write(&mut self, byte: u8) {
        let cost = Cost { entry_bytes: 5000, body_work: BodyWork(0) };
        self.log.join(&mut self.pool, cost, Memory::Counted).unwrap().unwrap().fill(byte);
        while self.log.can_write(None) {
            self.log.write(&mut self.queue, 0);
        }
        self.queue.poll();
    }

    /// Proves all groups, and returns the point after them.
    fn prove(&mut self) -> Mark {
        while self.log.prove(&mut self.queue, &mut Vec::new()).unwrap().is_some() {}
        assert!(self.log.is_idle());
        self.log.proven()
    }
}

fn disk() -> Disk {
    let mut config = Config::default();
    (config.size, config.reorders) = (1 << 20, false);
    Disk::new(config)
}

#[derive(Debug, PartialEq)]
enum Verdict {
    /// The byte of each group, the watermark, and the groups that are cut.
    Chain(Vec<u8>, u64, u64),
    Corrupt(Address, u64),
}

fn verdict(disk: &Disk, ring: &Ring, open: OpenId, start: Mark) -> Verdict {
    let mut queue = disk.open().unwrap();
    let mut pool = queue.pool(1 << 20);
    match replay(&mut queue, &mut pool, ring, open, start, None) {
        Ok(found) => {
            let bytes = found.groups.iter().map(|group| group.entries[4999]).collect();
            Verdict::Chain(bytes, found.watermark.0, found.torn_groups)
        }
        Err(ReplayError::Corrupt { address, sequence }) => Verdict::Corrupt(address, sequence.0),
        Err(other) => panic!("{other:?}"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Intact,
    Absent,
    BadHeader,
    BadEntries,
}
use State::{Absent, BadEntries, BadHeader, Intact};
const STATES: [State; 4] = [Intact, Absent, BadHeader, BadEntries];

impl State {
    fn befall(self, disk: &Disk, position: u64) {
        match self {
            Intact => {}
            Absent => disk.poke(ring().address(position), &[0; BLOCK as usize]),
            BadHeader => disk.poke(ring().address(position + 32), &[0xff]),
            BadEntries => disk.poke(ring().address(position + BLOCK), &[0xff]),
        }
    }
}

#[test]
fn a_bad_group_is_corruption_only_under_the_watermark_of_an_intact_header() {
    let pairs = STATES.into_iter().flat_map(|middle| STATES.map(|last| (middle, last)));
    let inputs = pairs.flat_map(|pair| [(pair, false), (pair, true)]);
    // From the later starts, each of the three groups wraps in turn.
    for (((middle, last), proven), start) in
        inputs.flat_map(|input| [0, 11, 13, 15].map(|block| (input, block * BLOCK)))
    {
        let (disk, at) = (disk(), Mark { position: start, ..Mark::default() });
        let mut run = Run::new(&disk, OPEN, at);
        run.write(0);
        run.prove();
        run.write(1);
        if proven {
            run.prove();
        }
        run.write(2);
        drop(run);
        middle.befall(&disk, start + 2 * BLOCK);
        last.befall(&disk, start + 4 * BLOCK);

        let speaks = |state| matches!(state, Intact | BadEntries);
        let watermark = match (speaks(middle), speaks(last)) {
            (_, true) if proven => 2,
            (false, false) => 0,
            _ => 1,
        };
        let traces = |states: &[State]| states.iter().filter(|&&state| state != Absent).count();
        let expected = match (middle, last) {
            (Intact, Intact) => Verdict::Chain(vec![0, 1, 2], watermark, 0),
            (Intact, _) => Verdict::Chain(vec![0, 1], watermark, traces(&[last]) as u64),
            _ if watermark == 2 => Verdict::Corrupt(ring().address(start + 2 * BLOCK), 1),
            _ => Verdict::Chain(vec![0], watermark, traces(&[middle, last]) as u64),
        };
        let found = verdict(&disk, &ring(), OPEN, at);
        assert_eq!(found, expected, "{middle:?}, {last:?}, proven: {proven}, from {start}");
    }
}

#[test]
fn a_group_follows_only_the_predecessor_that_it_was_written_after() {
    // The second run has the first one's id, position, sequence and length. Only its bytes may
    // differ, so only the predecessor check can tell whether the old successor is its own.
    for (byte, expected) in
        [(0, Verdict::Chain(vec![0, 1], 0, 0)), (9, Verdict::Chain(vec![9], 0, 1))]
    {
        let disk = disk();
        let mut run = Run::new(&disk, OPEN, Mark::default());
        run.write(0);
        run.write(1);
        drop(run);
        Run::new(&disk, OPEN, Mark::default()).write(byte);
        assert_eq!(verdict(&disk, &ring(), OPEN, Mark::default()), expected);
    }
}

#[test]
fn groups_of_another_open_store_lap_or_sequence_are_not_replayed() {
    let (disk, start) = (disk(), Mark::default());
    Run::new(&disk, OPEN, start).write(0);
    let nothing = |watermark, torn| Verdict::Chain(Vec::new(), watermark, torn);
    assert_eq!(verdict(&disk, &ring(), OPEN, start), Verdict::Chain(vec![0], 0, 0));
    assert_eq!(verdict(&disk, &ring(), OpenId(2), start), nothing(0, 0));
    assert_eq!(verdict(&disk, &ring_with(8), OPEN, start), nothing(0, 1));
    let next_lap = Mark { position: ring().length(), ..start };
    assert_eq!(verdict(&disk, &ring(), OPEN, next_lap), nothing(0, 0));
    let later = Mark { sequence: start.sequence.next(), ..start };
    assert_eq!(verdict(&disk, &ring(), OPEN, later), nothing(1, 1));
}

#[test]
fn a_full_ring_is_replayed_whole_and_has_room_only_after_a_release() {
    let disk = disk();
    let (mut run, mut marks) = (Run::new(&disk, OPEN, Mark::default()), Vec::new());
    while run.log.has_room(5000) {
        run.write(marks.len() as u8);
        marks.push(run.prove());
    }
    assert!(marks.len() == 8 && !run.log.has_room(0));
    assert!(run.log.release(marks[0]));
    run.write(8);
    assert!(!run.log.has_room(0));
    drop(run);
    assert_eq!(verdict(&disk, &ring(), OPEN, marks[0]), Verdict::Chain((1..9).collect(), 8, 0));
}

#[test]
fn a_seal_turns_damage_to_the_last_group_into_corruption() {
    let disk = disk();
    let mut run = Run::new(&disk, OPEN, Mark::default());
    run.write(0);
    run.prove();
    assert!(run.log.needs_seal());
    run.log.seal(&mut run.pool);
    run.log.write(&mut run.queue, 0);
    run.queue.poll();
    run.prove();
    assert!(!run.log.needs_seal());
    drop(run);
    Absent.befall(&disk, 0);
    assert_eq!(
        verdict(&disk, &ring(), OPEN, Mark::default()),
        Verdict::Corrupt(ring().address(0), 0)
    );
}
