//! Submission queue entries, with a constructor for each command, and completion queue entries.

use crate::NvmeStatus;

/// The most blocks that one Read, Write or Write Zeroes covers.
pub(crate) const MAX_BLOCKS: u64 = 1 << 16;
pub(crate) const SUBMISSION_SIZE: usize = 64;
pub(crate) const COMPLETION_SIZE: usize = 16;
/// The namespace id that means the whole controller.
const ALL_NAMESPACES: u32 = u32::MAX;

/// What Identify is to return (CNS).
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Namespace = 0x00,
    Controller = 0x01,
    ActiveNamespaces = 0x02,
    NamespaceDescriptors = 0x03,
    NvmLimits = 0x06,
}

#[derive(Clone, Copy)]
pub(crate) enum Feature {
    QueueCount = 0x07,
    Events = 0x0b,
    HostMemory = 0x0d,
    HostBehavior = 0x16,
}

pub(crate) const HEALTH_LOG: u8 = 0x02;
pub(crate) const FIRMWARE_LOG: u8 = 0x03;
pub(crate) const CHANGED_NAMESPACES_LOG: u8 = 0x04;

/// A range of logical blocks. It is never empty.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    pub(crate) first: u64,
    pub(crate) count: u32,
}

/// A command, without its id.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Submission {
    opcode: u8,
    namespace: u32,
    /// PRP1 and PRP2.
    pointers: [u64; 2],
    /// Dwords 10 to 12.
    arguments: [u32; 3],
    /// Dwords 13 to 15.
    later_arguments: [u32; 3],
}

impl Submission {
    fn new(opcode: u8, namespace: u32, arguments: [u32; 3]) -> Self {
        Self { opcode, namespace, pointers: [0; 2], arguments, later_arguments: [0; 3] }
    }

    pub(crate) fn with_data(self, pointers: [u64; 2]) -> Self {
        Self { pointers, ..self }
    }

    /// The entry, as eight little-endian words.
    pub(crate) fn words(&self, id: u16) -> [u64; SUBMISSION_SIZE / 8] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let ([first, second], [ten, eleven, twelve]) = (self.pointers, self.arguments);
        let head = pair(u32::from(self.opcode) | u32::from(id) << 16, self.namespace);
        let [thirteen, fourteen, fifteen] = self.later_arguments;
        let tail = [pair(ten, eleven), pair(twelve, thirteen), pair(fourteen, fifteen)];
        [head, 0, 0, first, second, tail[0], tail[1], tail[2]].map(u64::to_le)
    }

    pub(crate) fn delete_submission_queue(queue: u16) -> Self {
        Self::new(0x00, 0, [queue.into(), 0, 0])
    }

    /// A contiguous queue that completes to the queue of the same id. Its priority is medium,
    /// which round-robin arbitration should ignore; some drives do not, and starve their admin
    /// queue behind an urgent one.
    pub(crate) fn create_submission_queue(queue: u16, entries: u32, address: u64) -> Self {
        let (queue, contiguous, medium) = (u32::from(queue), 1, 0b10 << 1);
        Self::new(0x01, 0, [(entries - 1) << 16 | queue, queue << 16 | medium | contiguous, 0])
            .with_data([address, 0])
    }

    /// Reads `bytes` of a log, and lets the controller report events of its kind again.
    pub(crate) fn get_log(log: u8, bytes: usize) -> Self {
        Self::new(0x02, ALL_NAMESPACES, [(bytes as u32 / 4 - 1) << 16 | u32::from(log), 0, 0])
    }

    pub(crate) fn delete_completion_queue(queue: u16) -> Self {
        Self::new(0x04, 0, [queue.into(), 0, 0])
    }

    /// A contiguous queue without interrupts.
    pub(crate) fn create_completion_queue(queue: u16, entries: u32, address: u64) -> Self {
        Self::new(0x05, 0, [(entries - 1) << 16 | u32::from(queue), 1, 0]).with_data([address, 0])
    }

    pub(crate) fn identify(subject: Subject, namespace: u32) -> Self {
        Self::new(0x06, namespace, [subject as u32, 0, 0])
    }

    pub(crate) fn abort(queue: u16, id: u16) -> Self {
        Self::new(0x08, 0, [u32::from(id) << 16 | u32::from(queue), 0, 0])
    }

    pub(crate) fn set_feature(feature: Feature, value: u32) -> Self {
        Self::new(0x09, 0, [feature as u32, value, 0])
    }

    /// Lends the controller the `pages` that the one descriptor at `list` names. They are
    /// `returned` if they are as the controller left them.
    pub(crate) fn enable_host_memory(list: u64, pages: u32, returned: bool) -> Self {
        let flags = 1 | u32::from(returned) << 1;
        Self {
            later_arguments: [list as u32, (list >> 32) as u32, 1],
            ..Self::new(0x09, 0, [Feature::HostMemory as u32, flags, pages])
        }
    }

    pub(crate) fn request_event() -> Self {
        Self::new(0x0c, 0, [0; 3])
    }

    pub(crate) fn configure_shadow_doorbells(doorbells: u64, event_indexes: u64) -> Self {
        Self::new(0x7c, 0, [0; 3]).with_data([doorbells, event_indexes])
    }

    pub(crate) fn flush(namespace: u32) -> Self {
        Self::new(0x00, namespace, [0; 3])
    }

    /// The count is zero-based and 16 bits wide, so it must be 1 to [`MAX_BLOCKS`].
    fn on_blocks(opcode: u8, namespace: u32, Blocks { first, count }: Blocks, flags: u32) -> Self {
        Self::new(opcode, namespace, [first as u32, (first >> 32) as u32, flags | (count - 1)])
    }

    pub(crate) fn write(namespace: u32, blocks: Blocks, force_unit_access: bool) -> Self {
        Self::on_blocks(0x01, namespace, blocks, u32::from(force_unit_access) << 30)
    }

    pub(crate) fn read(namespace: u32, blocks: Blocks) -> Self {
        Self::on_blocks(0x02, namespace, blocks, 0)
    }

    pub(crate) fn write_zeroes(namespace: u32, blocks: Blocks) -> Self {
        Self::on_blocks(0x08, namespace, blocks, 0)
    }

    /// Dataset Management, for the one range that its data holds.
    pub(crate) fn deallocate(namespace: u32) -> Self {
        Self::new(0x09, namespace, [0, 1 << 2, 0])
    }
}

impl Blocks {
    /// A range of Dataset Management, as two words. Its count is not zero-based.
    pub(crate) fn as_range(self) -> [u64; 2] {
        [u64::from(self.count) << 32, self.first]
    }
}

/// The end of a command. Nothing in it has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Completion {
    pub(crate) id: u16,
    /// Dword 0, or the status if that is not success.
    pub(crate) result: Result<u32, NvmeStatus>,
}

impl Completion {
    pub(crate) fn phase(last_dword: u32) -> bool {
        last_dword >> 16 & 1 == 1
    }

    pub(crate) fn new(first_dword: u32, last_dword: u32) -> Self {
        let status = NvmeStatus::from_field((last_dword >> 17) as u16);
        Self { id: last_dword as u16, result: status.map_or(Ok(first_dword), Err) }
    }
}
