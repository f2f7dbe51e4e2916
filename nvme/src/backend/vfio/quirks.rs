//! Controllers that are known to depart from the specification.
//!
//! The rows are those of Linux's and SPDK's tables that bear on what this driver does. Other
//! known faults need no row, because the driver avoids them on every controller: its addresses
//! fit 48 bits, its admin queue fills a page, its queues have medium priority, its register
//! accesses are 32 bits wide, and it uses neither SGLs nor interrupts.

use std::time::Duration;

/// A PCI vendor id and device id.
pub(super) type PciId = (u16, u16);

/// How long a controller with [`Quirk::DelayAfterDisable`] must be left alone.
pub(super) const DISABLE_DELAY: Duration = Duration::from_millis(2500);
/// The same for [`Quirk::DelayBeforeInit`].
pub(super) const INIT_DELAY: Duration = Duration::from_secs(2);
/// The same for [`Quirk::DelayAfterQueueCreation`].
pub(super) const QUEUE_DELAY: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quirk {
    /// It is not fit to be initialised straight after the reset that opening it causes.
    DelayBeforeInit,
    /// Reading CSTS soon after clearing CC.EN can crash its firmware.
    DelayAfterDisable,
    /// A new queue does not take commands at once.
    DelayAfterQueueCreation,
    /// It offers Write Zeroes, and hangs or gets it wrong.
    BrokenWriteZeroes,
    /// It mistakes the later kinds of Identify for the first two.
    BasicIdentify,
    /// It loses data with more than one command in a queue.
    DepthOne,
    /// It may report queues of one entry, and has 64.
    MissingQueueSize,
    /// It takes submissions of 128 bytes, whatever CC says. The driver refuses it.
    WideSubmissions,
}

use Quirk::*;

const TABLE: &[(PciId, &[Quirk])] = &[
    ((0x106b, 0x2001), &[DepthOne]),        // Apple, in MacBooks of 2015
    ((0x106b, 0x2005), &[WideSubmissions]), // Apple T2
    ((0x1217, 0x8760), &[DepthOne]),        // O2 Micro
    ((0x144d, 0xa809), &[BrokenWriteZeroes]), // Samsung MZALQ256HBJD
    ((0x144d, 0xa80b), &[BrokenWriteZeroes]), // Samsung PM9B1
    ((0x144d, 0xa821), &[DelayAfterDisable, MissingQueueSize]), // Samsung PM1725
    ((0x144d, 0xa822), &[DelayAfterDisable, MissingQueueSize, BrokenWriteZeroes]), // PM1725a
    ((0x144d, 0xa826), &[DelayAfterDisable]), // Samsung
    ((0x15b7, 0x2001), &[BrokenWriteZeroes]), // SanDisk Skyhawk
    ((0x1987, 0x5019), &[BrokenWriteZeroes]), // Phison E19
    ((0x1987, 0x5021), &[BrokenWriteZeroes]), // Phison E21
    ((0x1bb1, 0x0100), &[DelayAfterDisable]), // Seagate Nytro
    ((0x1c58, 0x0003), &[DelayAfterDisable]), // HGST
    ((0x1c58, 0x0023), &[DelayAfterDisable]), // WDC SN200
    ((0x1c5c, 0x1504), &[BrokenWriteZeroes]), // SK Hynix PC400
    ((0x1c5f, 0x0540), &[DelayAfterDisable]), // Memblaze PBlaze4
    ((0x1cc4, 0x6302), &[BrokenWriteZeroes]), // UMIS
    ((0x1cc4, 0x6303), &[BrokenWriteZeroes]),
    ((0x1d1d, 0x1f1f), &[BasicIdentify]),     // CNEX Labs
    ((0x1d97, 0x2263), &[BrokenWriteZeroes]), // SPCC
    ((0x2646, 0x5016), &[BrokenWriteZeroes]), // Kingston OM3 and OM8
    ((0x2646, 0x5018), &[BrokenWriteZeroes]),
    ((0x2646, 0x501a), &[BrokenWriteZeroes]),
    ((0x2646, 0x501b), &[BrokenWriteZeroes]),
    ((0x2646, 0x501e), &[BrokenWriteZeroes]),
    ((0x2646, 0x502f), &[BrokenWriteZeroes]),
    ((0x8086, 0x0953), &[DelayBeforeInit]), // Intel 750, P3500 to P3700
    ((0x8086, 0x0a53), &[DelayBeforeInit]), // Intel P3520
    ((0x8086, 0x0a54), &[DelayBeforeInit]), // Intel P4500, P4600
    ((0x8086, 0x5845), &[BasicIdentify, BrokenWriteZeroes]), // early QEMU
    ((0x8086, 0xf1a5), &[BrokenWriteZeroes]), // Intel 600p
    ((0x80ee, 0x4e56), &[DelayAfterQueueCreation]), // VirtualBox
];

impl Quirk {
    pub(super) fn affects(self, id: PciId) -> bool {
        TABLE.iter().any(|(known, quirks)| *known == id && quirks.contains(&self))
    }
}
