//! Controllers that are known to depart from the specification.
//!
//! The rows are those of Linux's and SPDK's tables that bear on what this driver does. Other
//! known faults need no row, because the driver avoids them on every controller: its addresses
//! fit 48 bits, its admin queue fills a page, the data of an admin command begins one, its queues
//! have medium priority, its register accesses are 32 bits wide, its PRP lists are aligned to 512
//! bytes and may be read past their end, a list of ranges has a page of its own, and it uses
//! neither SGLs, interrupts, power states nor the unique ids of namespaces.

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
    /// It cannot list a namespace's descriptors, whatever version it claims.
    NoDescriptors,
    /// A transfer that crosses a multiple of MDTS is slow, and NOIOB does not say so.
    Striped,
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
    ((0x126f, 0x2263), &[NoDescriptors]),   // Silicon Motion
    ((0x144d, 0xa809), &[BrokenWriteZeroes]), // Samsung MZALQ256HBJD
    ((0x144d, 0xa80b), &[BrokenWriteZeroes]), // Samsung PM9B1
    ((0x144d, 0xa821), &[DelayAfterDisable, MissingQueueSize]), // Samsung PM1725
    ((0x144d, 0xa822), &[DelayAfterDisable, MissingQueueSize, BrokenWriteZeroes]), // PM1725a
    ((0x144d, 0xa826), &[DelayAfterDisable]), // Samsung
    ((0x15b7, 0x2001), &[BrokenWriteZeroes]), // SanDisk Skyhawk
    ((0x1987, 0x5019), &[BrokenWriteZeroes]), // Phison E19
    ((0x1987, 0x5021), &[BrokenWriteZeroes]), // Phison E21
    ((0x1b4b, 0x1092), &[NoDescriptors]),   // Lexar
    ((0x1bb1, 0x0100), &[DelayAfterDisable, NoDescriptors]), // Seagate Nytro
    ((0x1c58, 0x0003), &[DelayAfterDisable]), // HGST
    ((0x1c58, 0x0023), &[DelayAfterDisable]), // WDC SN200
    ((0x1c5c, 0x1504), &[BrokenWriteZeroes]), // SK Hynix PC400
    ((0x1c5c, 0x1d59), &[BrokenWriteZeroes]), // SK Hynix BC901
    ((0x1c5f, 0x0540), &[DelayAfterDisable]), // Memblaze PBlaze4
    ((0x1c5f, 0x0555), &[NoDescriptors]),   // Memblaze PBlaze5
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
    ((0x8086, 0x0953), &[DelayBeforeInit, Striped]), // Intel 750, P3500 to P3700
    ((0x8086, 0x0a53), &[DelayBeforeInit, Striped]), // Intel P3520
    ((0x8086, 0x0a54), &[DelayBeforeInit, Striped]), // Intel P4500, P4600
    ((0x8086, 0x0a55), &[Striped]),                  // Dell's P4600
    ((0x8086, 0x5845), &[BasicIdentify, BrokenWriteZeroes]), // early QEMU
    ((0x8086, 0xf1a5), &[BrokenWriteZeroes]),        // Intel 600p
    ((0x80ee, 0x4e56), &[DelayAfterQueueCreation]),  // VirtualBox
];

/// Controllers that share their PCI id with sound ones, by vendor and model number.
const MODELS: &[(u16, &str, Quirk)] = &[(0x144d, "Samsung Portable SSD X5", DelayAfterDisable)];

impl Quirk {
    /// `model` is empty until the controller has identified itself.
    pub(super) fn affects(self, id: PciId, model: &str) -> bool {
        TABLE.iter().any(|(known, quirks)| *known == id && quirks.contains(&self))
            || MODELS.contains(&(id.0, model, self))
    }
}
