//! The model's I/O commands, its volatile cache, and its faults.

use std::time::Instant;

use super::controller::{Command, Controller, Health};
use super::*;

const FORCE_UNIT_ACCESS: u32 = 1 << 30;

impl Controller {
    pub(super) fn run_io(&mut self, command: Command) {
        self.check_host_memory();
        self.seen.commands.push((command.opcode(), Instant::now()));
        let Some(index) = self.faults.iter().position(|(opcode, _)| *opcode == command.opcode())
        else {
            self.execute(&command);
            return self.complete(&command, Ok(0));
        };
        let (queue, (_, fault)) = (command.queue, self.faults.remove(index));
        match fault {
            Fault::Fail(status) => {
                assert!(status >> 11 & 3 == 0 || self.session.honours_retry_delays);
                if command.opcode() == FLUSH && status >> 8 & 7 == 2 {
                    self.cache.clear();
                }
                return self.complete(&command, Err(status));
            }
            Fault::Hold | Fault::HoldUntilAbort => {}
            Fault::WrongId(id) => self.post(queue, id, Ok(0)),
            Fault::RepeatLast => self.post(queue, self.rings[1][&queue].last_id, Ok(0)),
            Fault::HoldForEver => self.health = Health::NeverStops,
            Fault::Fatal => self.health = Health::Fatal,
            Fault::Vanish => self.health = Health::Vanished,
            Fault::Exit => self.health = Health::Exited,
            Fault::Freeze => self.health = Health::Frozen,
        }
        self.held.push((command, fault));
    }

    pub(super) fn execute(&mut self, command: &Command) {
        let (id, opcode, flags) =
            (command.dwords[1], command.opcode(), command.dwords[12] & !0xffff);
        let namespace = self.config.namespaces[id as usize - 1];
        let size = 1_usize << namespace.block_shift;
        let (mut first, mut count) =
            (command.qword(10), (command.dwords[12] & 0xffff) as usize + 1);
        let syncs = opcode == FLUSH || flags == FORCE_UNIT_ACCESS;
        assert!(self.config.volatile_cache || !syncs, "a flush or FUA without a volatile cache");
        assert!(flags == 0 || (opcode == WRITE && syncs), "unexpected flags");
        assert!(opcode <= READ || self.config.optional_commands, "a command that is not offered");
        let (zeroes_limit, range_limit) = self.config.limits;
        let bytes = match opcode {
            FLUSH => return self.medium.extend(self.cache.extract_if(|key, _| key.0 == id)),
            READ => None,
            WRITE => Some(self.receive(command, count * size)),
            WRITE_ZEROES => {
                let limit = self.memory.page_size << zeroes_limit;
                assert!(zeroes_limit == 0 || (count * size) as u64 <= limit, "zeroing passes WZSL");
                Some(vec![0; count * size])
            }
            DATASET_MANAGEMENT => {
                assert_eq!(command.qword(10), 4 << 32, "not one range to deallocate");
                // Like the Phison E12, it fetches the longest list that there can be.
                let range = self.pieces(command, 4096)[0].0;
                assert_eq!(range % 4096, 0, "a list of ranges shares its page");
                let rest = self.memory.read(range + 16, 4096 - 16);
                assert!(rest.iter().all(|&byte| byte == 0), "stray bytes follow the range");
                (count, first) =
                    (self.memory.number(range + 4, 4) as usize, self.memory.number(range + 8, 8));
                assert!(range_limit == 0 || count <= range_limit as usize, "a range passes DMRSL");
                Some(vec![0xff; count * size])
            }
            other => panic!("the unexpected I/O command {other:#x}"),
        };
        assert!(first + count as u64 <= namespace.blocks, "blocks out of range");
        if matches!(opcode, READ | WRITE) {
            self.seen.transfers.push((first, count));
        }
        let keys = (first..).take(count).map(|block| (id, block));
        let Some(bytes) = bytes else {
            let zeros = vec![0; size];
            let find =
                |key| self.cache.get(&key).or(self.medium.get(&key)).unwrap_or(&zeros).as_slice();
            let bytes = keys.map(find).collect::<Vec<_>>().concat();
            return self.send(command, &bytes);
        };
        for (key, block) in keys.zip(bytes.chunks(size)) {
            self.cache.remove(&key);
            let cached = self.config.volatile_cache && !syncs;
            (if cached { &mut self.cache } else { &mut self.medium }).insert(key, block.to_vec());
        }
    }

    /// What a power cut would leave of a block.
    pub(crate) fn durable(&self, namespace: u32, block: u64) -> Option<&[u8]> {
        self.medium.get(&(namespace, block)).map(Vec::as_slice)
    }

    pub(crate) fn reaches_memory(&self) -> bool {
        self.memory.bus_master || !self.memory.windows.is_empty()
    }

    pub(crate) fn queue_pairs(&self) -> usize {
        self.rings[1].len() - 1
    }

    /// As when its firmware crashes while it is idle.
    pub(crate) fn fail_fatally(&mut self) {
        self.health = Health::Fatal;
    }
}
