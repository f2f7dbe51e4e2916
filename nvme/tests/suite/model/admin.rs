//! The model's admin commands.

use super::controller::{Command, Controller};
use super::{DO_NOT_RETRY, Fault};

const INVALID_FIELD: u16 = DO_NOT_RETRY | 0x002;
const INTERNAL_ERROR: u16 = DO_NOT_RETRY | 0x006;
const ABORTED: u16 = 0x007;
const ABORTED_BY_DELETION: u16 = 0x008;

/// What a reset clears.
#[derive(Default)]
pub(super) struct Session {
    pub(super) shadow: Option<(u64, u64)>,
    pub(super) honours_retry_delays: bool,
    /// The two ends of the host memory buffer.
    pub(super) host_memory: Option<[u64; 2]>,
    granted_pairs: u16,
    event_request: Option<Command>,
    /// The logs that must be read before another event that names them is reported.
    masked_logs: Vec<u8>,
    enabled_events: u32,
}

struct Page(Vec<u8>);

impl Page {
    fn set(&mut self, at: usize, size: usize, value: impl Into<u64>) {
        self.0[at..at + size].copy_from_slice(&value.into().to_le_bytes()[..size]);
    }

    fn text(&mut self, at: usize, size: usize, text: &str) {
        self.0[at..at + size].copy_from_slice(format!("{text:size$}").as_bytes());
    }
}

impl Controller {
    pub(super) fn run_admin(&mut self, command: Command) {
        let [ten, eleven] = [command.dwords[10], command.dwords[11]];
        let (queue, high) = (ten as u16, ten >> 16);
        let mut result = Ok(0);
        match command.opcode() {
            0x00 => {
                for (held, _) in
                    self.held.extract_if(.., |(held, _)| held.queue == queue).collect::<Vec<_>>()
                {
                    self.complete(&held, Err(ABORTED_BY_DELETION));
                }
                assert!(
                    queue != 0 && self.rings[0].remove(&queue).is_some(),
                    "no such queue to delete"
                );
            }
            0x04 => {
                assert!(!self.rings[0].contains_key(&queue), "a completion queue went first");
                assert!(self.rings[1].remove(&queue).is_some(), "no such queue to delete");
            }
            opcode @ (0x01 | 0x05) => {
                assert!(
                    (1..=self.session.granted_pairs).contains(&queue),
                    "a queue that was not granted"
                );
                assert!(high <= self.config.last_entry.into(), "a queue larger than MQES");
                if opcode == 0x01 {
                    assert_eq!((eleven >> 16, eleven & 1), (queue.into(), 1));
                    assert!(self.rings[1].contains_key(&queue), "a submission queue came first");
                } else {
                    assert_eq!(eleven, 1, "a completion queue must be contiguous and polled");
                }
                self.create(queue, usize::from(opcode == 0x05), high + 1, command.qword(6));
            }
            0x02 => self.send_log(&command),
            0x06 => result = self.identify(&command),
            0x08 => result = Ok(self.abort(queue, high as u16)),
            0x09 => result = self.set_feature(&command),
            0x0c => {
                let earlier = self.session.event_request.replace(command);
                return assert!(earlier.is_none(), "more event requests than AERL");
            }
            0x7c if self.config.refuses_shadow_doorbells => result = Err(INVALID_FIELD),
            0x7c => {
                let pages = (command.qword(6), command.qword(8));
                assert!(self.config.shadow_doorbells && pages.0 != pages.1);
                assert_eq!((pages.0 | pages.1) % self.memory.page_size, 0);
                self.session.shadow = Some(pages);
            }
            other => panic!("the unexpected admin command {other:#x}"),
        }
        self.complete(&command, result);
    }

    fn abort(&mut self, queue: u16, id: u16) -> u32 {
        self.seen.aborts += 1;
        let abortable = |(held, fault): &(Command, Fault)| {
            (held.queue, held.id()) == (queue, id) && matches!(fault, Fault::HoldUntilAbort)
        };
        let Some(index) = self.held.iter().position(abortable) else { return 1 };
        let (held, _) = self.held.remove(index);
        self.complete(&held, Err(ABORTED));
        0
    }

    fn set_feature(&mut self, command: &Command) -> Result<u32, u16> {
        let value = command.dwords[11];
        match command.dwords[10] {
            _ if self.config.degraded => return Err(INTERNAL_ERROR),
            0x0d if self.config.refuses_host_memory => return Err(INVALID_FIELD),
            0x0d => self.set_host_memory(command),
            0x07 => {
                assert!(
                    self.rings[1].len() == 1,
                    "the number of queues was set after one was made"
                );
                assert!(value >> 16 != 0xffff && value & 0xffff != 0xffff);
                self.session.granted_pairs = self.config.queue_pairs;
                // More submission queues than completion queues: the lesser count is what holds.
                let pairs = u32::from(self.config.queue_pairs);
                return Ok((pairs - 1) << 16 | pairs);
            }
            0x0b => self.session.enabled_events = value,
            0x16 => self.session.honours_retry_delays = self.receive(command, 512)[0] == 1,
            other => panic!("the unexpected feature {other:#x}"),
        }
        Ok(0)
    }

    fn identify(&mut self, command: &Command) -> Result<u32, u16> {
        let (config, id, mut page) = (&self.config, command.dwords[1], Page(vec![0; 4096]));
        let subject = command.dwords[10];
        assert!(
            subject <= 1 || config.version >= 0x1_01_00,
            "an old controller cannot tell CNS {subject} apart"
        );
        self.seen.identified.push(subject);
        let namespace = || config.namespaces[id as usize - 1];
        match subject {
            0 if namespace().blocks == 0 => {}
            0 => {
                let namespace = namespace();
                page.set(0, 8, namespace.blocks);
                page.set(24, 1, namespace.performance_fields << 4);
                page.set(25, 1, namespace.format);
                page.set(26, 1, namespace.format >> 4 << 5 | namespace.format & 0xf);
                page.set(46, 2, namespace.boundary);
                page.set(64, 2, namespace.granularity);
                page.set(99, 1, namespace.write_protected);
                let format = u32::from(namespace.block_shift) << 16 | u32::from(namespace.metadata);
                page.set(128 + 4 * usize::from(namespace.format), 4, format);
            }
            1 => {
                page.set(0, 2, config.pci_id.0);
                page.text(4, 20, "M1");
                page.text(24, 40, config.model);
                page.text(64, 8, self.firmware);
                page.set(77, 1, config.mdts);
                page.set(92, 4, 0b11_u32 << 8);
                page.set(128, 2, config.retry_delay);
                page.set(256, 2, u16::from(config.shadow_doorbells) << 8);
                page.set(270, 2, config.activation_time);
                page.set(272, 4, config.host_memory.0);
                page.set(276, 4, config.host_memory.1);
                page.set(516, 4, config.namespaces.len() as u32);
                page.set(520, 2, u16::from(config.optional_commands) * 0b1100);
                page.set(525, 1, config.volatile_cache);
            }
            2 => {
                let active =
                    (1_u32..).zip(&config.namespaces).filter(|(_, namespace)| namespace.blocks > 0);
                active.enumerate().for_each(|(index, (id, _))| page.set(4 * index, 4, id));
            }
            3 => {
                // A UUID, and then the command set.
                page.set(0, 2, 0x10_03_u16);
                page.set(20, 2, 0x01_04_u16);
                page.set(24, 1, namespace().command_set);
            }
            6 if config.limits != (0, 0) => {
                page.set(1, 1, config.limits.0);
                page.set(4, 4, config.limits.1);
            }
            _ => return Err(INVALID_FIELD),
        }
        self.send(command, &page.0);
        Ok(0)
    }

    fn send_log(&mut self, command: &Command) {
        let (log, length) =
            (command.dwords[10] as u8, 4 * ((command.dwords[10] >> 16) as usize + 1));
        let mut page = Page(vec![0; length]);
        if log == 2 {
            assert_eq!((length, command.dwords[1]), (512, u32::MAX));
            page.set(0, 1, self.warning);
            page.set(1, 2, 300_u16);
            page.set(48, 8, 3_u8);
            page.set(144, 8, 7_u8);
        }
        if command.dwords[10] >> 15 & 1 == 0 {
            self.session.masked_logs.retain(|&masked| masked != log);
        }
        self.seen.logs_read.push(log);
        self.send(command, &page.0);
    }

    pub(super) fn report_events(&mut self) {
        let (Some(&event), session) = (self.events.first(), &mut self.session) else { return };
        let log = (event >> 16) as u8;
        let bit = match log {
            3 => 9,
            4 => 8,
            _ => 0,
        };
        let enabled = session.enabled_events >> bit & 1 == 1;
        if let Some(request) =
            session.event_request.take_if(|_| enabled && !session.masked_logs.contains(&log))
        {
            session.masked_logs.push(log);
            self.events.remove(0);
            self.complete(&request, Ok(event));
        }
    }
}
