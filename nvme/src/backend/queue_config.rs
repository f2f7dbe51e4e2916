//! Works out what a queue on a namespace can do, from what the controller reports.

use std::time::Duration;

use crate::backend::spec::entry::MAX_BLOCKS;
use crate::backend::spec::identify::{ControllerInfo, NVM_COMMAND_SET, NamespaceInfo};
use crate::geometry::write_unit;
use crate::memory::PAGE;
use crate::{DeviceOptions, Geometry, OpenError};

/// The longest transfer, whatever MDTS allows: its PRP list fits two pages of 4 KiB.
const MAX_TRANSFER: u64 = 3 << 20;
/// The most that one Deallocate covers, so that it ends well within a deadline.
const MAX_DEALLOCATE: u64 = 1 << 30;
/// A command id has 12 bits for the transfer, and is never all ones.
const MAX_DEPTH: usize = 4095;
const BLOCK_SIZES: std::ops::RangeInclusive<u32> = 512..=64 << 10;
/// Even a shallow queue gets this many entries, so that its head doorbell is seldom written.
const FEWEST_ENTRIES: u32 = 64;

pub(super) struct QueueConfig {
    pub(super) namespace: u32,
    pub(super) geometry: Geometry,
    /// Of each of the two queues.
    pub(super) entries: u32,
    pub(super) page_size: usize,
    pub(super) retry_delays: [Duration; 3],
    pub(super) notes: Vec<String>,
}

impl QueueConfig {
    pub(super) fn new(
        name: &str,
        controller: &ControllerInfo,
        namespace: NamespaceInfo,
        options: &DeviceOptions,
    ) -> Result<Self, OpenError> {
        let block = u64::from(namespace.block_size);
        let max_transfer = controller.max_transfer.unwrap_or(u64::MAX).min(MAX_TRANSFER);
        if let Some((cause, remedy)) = obstacle(&namespace, max_transfer, options) {
            let cause = format!("namespace {} of {name} {cause}", namespace.id);
            return Err(OpenError::unsupported(cause, remedy));
        }
        let mut notes = Vec::new();
        let preferred = block * u64::from(namespace.write_granularity);
        let write_unit = write_unit(preferred, namespace.block_size, &mut notes);
        let boundary = controller.stripe_size.unwrap_or(block * u64::from(namespace.io_boundary));
        let io_boundary = u32::try_from(boundary)
            .ok()
            .filter(|&bytes| bytes.is_power_of_two() && bytes >= write_unit.max(PAGE as u32));
        // Without a limit of its own, Write Zeroes is held to MDTS: some drives apply it.
        let zeroes = controller.max_write_zeroes.or(controller.max_transfer).unwrap_or(u64::MAX);
        let range =
            controller.max_deallocate_blocks.map_or(u64::MAX, |most| u64::from(most) * block);
        let offered = |has: bool, bytes: u64| if has { (bytes / block * block) as u32 } else { 0 };
        // One entry of a queue always stays empty.
        let depth = options.depth.clamp(1, MAX_DEPTH.min(controller.queue_entries as usize - 1));
        let geometry = Geometry {
            size: namespace.blocks.min(i64::MAX as u64 / block) * block,
            trailing_data: false,
            sector_size: namespace.block_size,
            write_unit,
            max_transfer: max_transfer as u32,
            max_write_zeroes: offered(
                controller.write_zeroes,
                zeroes.min(MAX_BLOCKS * block).min(MAX_DEALLOCATE),
            ),
            max_deallocate: offered(controller.deallocate, range.min(MAX_DEALLOCATE)),
            depth,
            // A cache that is disabled counts too: a reset may enable it again.
            volatile_cache: controller.volatile_cache,
            native_fua: true,
            write_through: false,
            growable: false,
            io_boundary: io_boundary.unwrap_or(0),
        };
        Ok(Self {
            namespace: namespace.id,
            geometry,
            entries: (2 * depth as u32).max(FEWEST_ENTRIES).min(controller.queue_entries),
            page_size: controller.page_size,
            retry_delays: controller.retry_delays,
            notes,
        })
    }
}

/// What keeps the driver from using a namespace, and the remedy.
fn obstacle(
    namespace: &NamespaceInfo,
    max_transfer: u64,
    options: &DeviceOptions,
) -> Option<(String, &'static str)> {
    let NamespaceInfo { block_size, metadata_size, command_set, .. } = *namespace;
    let reformat = "format it with blocks of 512 or 4096 bytes and no metadata (nvme format), \
                    which erases it";
    if command_set != NVM_COMMAND_SET {
        let kind = match command_set {
            1 => "key-value".into(),
            2 => "zoned".into(),
            other => format!("of command set {other}"),
        };
        Some((format!("is {kind}, not plain block storage"), "name a conventional namespace"))
    } else if metadata_size > 0 {
        Some((format!("has {metadata_size} bytes of metadata with each block"), reformat))
    } else if !BLOCK_SIZES.contains(&block_size) || u64::from(block_size) > max_transfer {
        Some((format!("has blocks of {block_size} bytes"), reformat))
    } else if namespace.write_protected && !options.read_only {
        Some(("is write protected".into(), "lift the protection, or open it read-only"))
    } else {
        None
    }
}
