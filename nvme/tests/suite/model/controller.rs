//! The model's registers and queues.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use super::admin::Session;
use super::memory::Memory;
use super::{Config, Fault, Seen};

pub(super) const DOORBELLS: u64 = 0x1000;
pub(super) const BAR_SIZE: u64 = 0x4000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Well,
    Fatal,
    NeverStops,
    Vanished,
    Frozen,
    Exited,
}

#[derive(Clone, Copy)]
pub(super) struct Command {
    pub(super) queue: u16,
    pub(super) dwords: [u32; 16],
}

impl Command {
    pub(super) fn opcode(&self) -> u8 {
        self.dwords[0] as u8
    }

    pub(super) fn id(&self) -> u16 {
        (self.dwords[0] >> 16) as u16
    }

    pub(super) fn qword(&self, index: usize) -> u64 {
        u64::from(self.dwords[index]) | u64::from(self.dwords[index + 1]) << 32
    }
}

/// A submission queue, or a completion queue.
#[derive(Default)]
pub(super) struct Ring {
    base: u64,
    size: u32,
    head: u32,
    tail: u32,
    laps: u32,
    /// Of a submission queue: the ids of the commands that were fetched and have not completed.
    pub(super) outstanding: Vec<u16>,
    /// Of a completion queue.
    pub(super) last_id: u16,
}

/// Blocks by namespace and address.
pub(super) type Blocks = HashMap<(u32, u64), Vec<u8>>;

pub(crate) struct Controller {
    pub(crate) config: Config,
    pub(crate) seen: Seen,
    pub(super) health: Health,
    /// The SMART log's critical warning.
    pub(crate) warning: u8,
    /// Events to report, as dword 0 of their completions.
    pub(crate) events: Vec<u32>,
    /// CSTS.PP.
    pub(crate) paused: bool,
    pub(crate) firmware: &'static str,
    pub(super) faults: Vec<(u8, Fault)>,
    pub(super) finished: bool,
    pub(super) memory: Memory,
    pub(super) doorbell_file: File,
    /// The client's eventfds, by the index of their interrupt.
    pub(super) interrupts: HashMap<u32, File>,
    pub(super) medium: Blocks,
    pub(super) cache: Blocks,
    pub(super) held: Vec<(Command, Fault)>,
    /// By id: the submission queues, and the completion queues.
    pub(super) rings: [BTreeMap<u16, Ring>; 2],
    pub(super) session: Session,
    random: fastrand::Rng,
    /// The first registers, by dword.
    registers: [u32; 14],
    ready: bool,
    shut_down: bool,
    changed: Instant,
}

const CC: usize = 5;

impl Controller {
    pub(super) fn new(config: Config) -> Self {
        let doorbell_file = tempfile::tempfile().unwrap();
        doorbell_file.set_len(BAR_SIZE).unwrap();
        Self {
            config,
            seen: Seen::default(),
            health: Health::Well,
            warning: 0,
            events: Vec::new(),
            paused: false,
            firmware: "1.0",
            faults: Vec::new(),
            finished: false,
            memory: Memory::default(),
            doorbell_file,
            interrupts: HashMap::new(),
            medium: Blocks::new(),
            cache: Blocks::new(),
            held: Vec::new(),
            rings: Default::default(),
            session: Session::default(),
            random: fastrand::Rng::with_seed(1),
            registers: [0; _],
            ready: false,
            shut_down: false,
            changed: Instant::now(),
        }
    }

    fn is_enabled(&self) -> bool {
        self.registers[CC] & 1 == 1
    }

    /// Like a drive whose owner was killed, it stays enabled.
    pub(super) fn disconnect(&mut self) {
        self.interrupts.clear();
        self.seen.disconnects += 1;
        (self.memory, self.rings, self.held, self.session) = Default::default();
        if self.health != Health::Fatal {
            self.health = Health::Well;
        }
    }

    pub(crate) fn raise(&self, interrupt: u32) {
        (&self.interrupts[&interrupt]).write_all(&1_u64.to_ne_bytes()).unwrap();
    }

    pub(super) fn read(&mut self, offset: u64) -> u32 {
        let config = &self.config;
        match offset {
            _ if self.health == Health::Vanished => u32::MAX,
            // It is ready within a second, and needs contiguous queues.
            0x00 => 2 << 24 | 1 << 16 | u32::from(config.last_entry),
            0x04 => {
                let pages = u32::from(config.page) << 16 | u32::from(config.page) << 20;
                pages | u32::from(config.command_sets) << 5 | u32::from(config.stride)
            }
            0x08 => config.version,
            0x14 => self.registers[CC],
            0x1c => {
                if !self.is_enabled() && self.seen.enables > 0 {
                    self.seen.rest_after_disable.get_or_insert(self.changed.elapsed());
                }
                let fatal = u32::from(self.health == Health::Fatal);
                self.seen.pauses_shown += usize::from(self.paused);
                let paused = u32::from(self.paused) << 5;
                u32::from(self.ready) | fatal << 1 | u32::from(self.shut_down) << 3 | paused
            }
            _ => panic!("a read of the register {offset:#x}"),
        }
    }

    pub(super) fn write(&mut self, offset: u64, value: u32) {
        match offset {
            _ if self.health == Health::Vanished => {}
            0x14 => self.configure(value),
            0x24 | 0x28 | 0x2c | 0x30 | 0x34 => {
                assert!(!self.is_enabled() && !self.ready, "the admin queue moved while enabled");
                self.registers[offset as usize / 4] = value;
            }
            DOORBELLS.. => {
                let stride = 4 << self.config.stride;
                assert_eq!((offset - DOORBELLS) % stride, 0, "a write between two doorbells");
                assert!(
                    self.is_enabled() && self.ready,
                    "a doorbell rang before ready, or during a reset"
                );
                let index = (offset - DOORBELLS) / stride;
                self.seen.doorbells[index as usize % 2] += usize::from(index > 1);
                self.ring((index / 2) as u16, index as usize % 2, value);
            }
            _ => panic!("a write to the register {offset:#x}"),
        }
    }

    fn configure(&mut self, value: u32) {
        const SHUTDOWN: u32 = 3 << 14;
        let old = std::mem::replace(&mut self.registers[CC], value);
        match (old & 1, value & 1) {
            (0, 1) => {
                assert!(!self.ready, "enabled before the reset was over");
                assert_eq!(
                    value >> 7 & 0xf,
                    u32::from(self.config.page),
                    "an unsupported page size"
                );
                assert_eq!(value >> 11, (4 << 20 | 6 << 16) >> 11, "bad entry sizes, SHN or AMS");
                let needed =
                    [(0, 1), (6, 1 << 6)].iter().find(|set| set.0 == value >> 4 & 7).unwrap().1;
                assert!(self.config.command_sets & needed != 0, "an unsupported command set");
                self.memory.page_size = 4096 << self.config.page;
                let (sizes, registers) = (self.registers[9], self.registers.map(u64::from));
                self.create(0, 1, (sizes >> 16) + 1, registers[12] | registers[13] << 32);
                self.create(0, 0, (sizes & 0xffff) + 1, registers[10] | registers[11] << 32);
                self.seen.enables += 1;
            }
            (1, 0) => {
                assert!(self.ready || self.health == Health::Fatal, "disabled before ready");
                self.seen.rest_after_disable = None;
                self.seen.resets_in_a_pause += usize::from(std::mem::take(&mut self.paused));
            }
            (1, 1) => {
                assert_eq!((old ^ value) & !SHUTDOWN, 0, "CC changed while enabled");
                assert!(self.rings[1].len() <= 1, "shut down with I/O queues left");
                assert!(self.session.host_memory.is_none(), "shut down with host memory in use");
            }
            _ => return,
        }
        self.changed = Instant::now();
    }

    /// `side` is 0 for a submission queue and 1 for a completion queue.
    pub(super) fn create(&mut self, queue: u16, side: usize, size: u32, base: u64) {
        assert!(
            size >= 2 && base.is_multiple_of(self.memory.page_size),
            "a bad size or base of a queue"
        );
        let entries = self.memory.read(base, size as usize * [64, 16][side]);
        assert!(
            side == 0 || entries.iter().all(|&byte| byte == 0),
            "a new completion queue is not zeroed"
        );
        self.doorbell_file.write_all_at(&[0; 4], DOORBELLS + self.slot(queue, side)).unwrap();
        let old = self.rings[side].insert(queue, Ring { base, size, ..Ring::default() });
        assert!(old.is_none(), "the queue {queue} exists");
    }

    fn slot(&self, queue: u16, side: usize) -> u64 {
        (2 * u64::from(queue) + side as u64) * (4 << self.config.stride)
    }

    fn ring(&mut self, queue: u16, side: usize, value: u32) {
        let shadow = self.shadow(queue, side).map(|(at, _)| self.memory.number(at, 4) as u32);
        let ring = self.rings[side].get_mut(&queue).expect("the doorbell of no queue rang");
        assert!(value < ring.size, "a doorbell value outside its queue");
        let value = shadow.unwrap_or(value);
        let ahead = |index: u32| (index + ring.size - ring.head) % ring.size;
        if side == 0 {
            assert!(ahead(value) >= ahead(ring.tail), "a submission queue overflowed");
            ring.tail = value;
        } else {
            assert!(ahead(value) <= ahead(ring.tail), "a completion was consumed before it came");
            ring.head = value;
        }
    }

    /// Where a doorbell's shadow and its event index are.
    fn shadow(&self, queue: u16, side: usize) -> Option<(u64, u64)> {
        let ((doorbells, indexes), slot) = (self.session.shadow?, self.slot(queue, side));
        assert!(slot < self.memory.page_size, "a shadow doorbell outside its page");
        Some((doorbells + slot, indexes + slot))
    }

    /// Reads a doorbell that is memory. A shadow is looked at only until its event index is set,
    /// so a driver that fails to write the register after that hangs.
    fn look(&mut self, queue: u16, side: usize) {
        if self.config.mapped_doorbells {
            let mut bytes = [0; 4];
            self.doorbell_file
                .read_exact_at(&mut bytes, DOORBELLS + self.slot(queue, side))
                .unwrap();
            self.ring(queue, side, u32::from_le_bytes(bytes));
        } else if let Some((doorbell, index)) = self.shadow(queue, side) {
            let mark = |this: &Self| {
                if side == 0 { this.rings[0][&queue].tail } else { this.rings[1][&queue].head }
            };
            while side == 0 && self.memory.number(index, 4) != u64::from(mark(self)) {
                self.memory.write(index, &mark(self).to_le_bytes());
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                self.ring(queue, side, self.memory.number(doorbell, 4) as u32);
            }
            // Heads are read when they are needed, so their event index is kept out of reach.
            if side == 1 {
                self.ring(queue, side, 0);
                let Ring { head, size, .. } = self.rings[1][&queue];
                self.memory.write(index, &((head + size - 1) % size).to_le_bytes());
            }
        }
    }

    /// Does what is due.
    pub(super) fn step(&mut self) {
        let due = self.changed.elapsed() >= self.config.transition;
        if due && self.ready != self.is_enabled() && self.health != Health::NeverStops {
            self.ready = self.is_enabled();
            if !self.ready {
                self.reset();
            }
        }
        if due && self.registers[CC] >> 14 & 3 != 0 && !self.shut_down {
            self.medium.extend(self.cache.drain());
            (self.shut_down, self.seen.shutdowns) = (true, self.seen.shutdowns + 1);
        }
        let serves =
            matches!(self.health, Health::Well | Health::NeverStops) && self.memory.bus_master;
        if self.paused || !(serves && self.ready && self.registers[CC] & (3 << 14 | 1) == 1) {
            return;
        }
        for queue in self.rings[0].keys().copied().rev().collect::<Vec<_>>() {
            self.look(queue, 0);
            let mut commands: Vec<_> = std::iter::from_fn(|| self.fetch(queue)).collect();
            if queue == 0 {
                commands.into_iter().for_each(|command| self.run_admin(command));
                self.report_events();
            } else {
                self.random.shuffle(&mut commands);
                commands.into_iter().for_each(|command| self.run_io(command));
            }
        }
    }

    /// The held commands take effect as late as they may, and then the cache is lost.
    fn reset(&mut self) {
        for (command, _) in std::mem::take(&mut self.held) {
            self.execute(&command);
        }
        (self.rings, self.session, self.cache) = Default::default();
        (self.health, self.shut_down) = (Health::Well, false);
    }

    fn fetch(&mut self, queue: u16) -> Option<Command> {
        let ring = self.rings[0].get_mut(&queue).filter(|ring| ring.head != ring.tail)?;
        let bytes = self.memory.read(ring.base + 64 * u64::from(ring.head), 64);
        let dwords = std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let command = Command { queue, dwords };
        ring.head = (ring.head + 1) % ring.size;
        assert_eq!((dwords[0] & 0xff00, &dwords[2..6]), (0, &[0; 4][..]), "reserved bits are set");
        assert!(
            command.id() != 0xffff && !ring.outstanding.contains(&command.id()),
            "a command id is in use"
        );
        ring.outstanding.push(command.id());
        Some(command)
    }

    pub(super) fn complete(&mut self, command: &Command, result: Result<u32, u16>) {
        let outstanding = &mut self.rings[0].get_mut(&command.queue).unwrap().outstanding;
        self.seen.out_of_order += usize::from(command.queue != 0 && outstanding[0] != command.id());
        outstanding.retain(|&id| id != command.id());
        self.post(command.queue, command.id(), result);
    }

    pub(super) fn post(&mut self, queue: u16, id: u16, result: Result<u32, u16>) {
        self.look(queue, 1);
        let fetched = self.rings[0][&queue].head;
        let ring = self.rings[1].get_mut(&queue).unwrap();
        assert_ne!((ring.tail + 1) % ring.size, ring.head, "a completion queue is full");
        let status = u32::from(result.err().unwrap_or(0)) << 1 | (ring.laps + 1) & 1;
        let dwords = [
            result.unwrap_or(0),
            0,
            u32::from(queue) << 16 | fetched,
            status << 16 | u32::from(id),
        ];
        let (mut bytes, at) =
            (dwords.map(u32::to_le_bytes).concat(), ring.base + 16 * u64::from(ring.tail));
        // The phase bit goes last.
        bytes[14] ^= 1;
        self.memory.write(at, &bytes);
        self.memory.write(at + 14, &[bytes[14] ^ 1]);
        (ring.tail, ring.last_id) = ((ring.tail + 1) % ring.size, id);
        ring.laps += u32::from(ring.tail == 0);
    }

    /// What a command's PRPs describe.
    pub(super) fn pieces(&mut self, command: &Command, length: usize) -> Vec<(u64, usize)> {
        let limit = self.memory.page_size << self.config.mdts;
        assert!(self.config.mdts == 0 || length as u64 <= limit, "a transfer passes MDTS");
        let (pieces, chained) = self.memory.walk([command.qword(6), command.qword(8)], length);
        self.seen.chained_lists += chained;
        pieces
    }

    pub(super) fn receive(&mut self, command: &Command, length: usize) -> Vec<u8> {
        let pieces = self.pieces(command, length);
        pieces
            .into_iter()
            .map(|(at, length)| self.memory.read(at, length))
            .collect::<Vec<_>>()
            .concat()
    }

    pub(super) fn send(&mut self, command: &Command, mut bytes: &[u8]) {
        for (at, length) in self.pieces(command, bytes.len()) {
            self.memory.write(at, bytes.split_off(..length).unwrap());
        }
    }
}
