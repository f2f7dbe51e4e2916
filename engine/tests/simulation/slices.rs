//! A store that lives in a slice, beside another slice that is written too.

use barelog::slices::{self, Layout};
use barelog::{Error, OpenError, Options};
use barelog_nvme::sim::Disk;
use barelog_nvme::{Address, Command, DeviceOptions, Extent, Queue};

use crate::faults::MIB;
use crate::tally::Event;
use crate::workload::Life;

const OTHER_SIZE: u64 = 2 * MIB;
/// The table and the other slice lie before the store.
pub const STORE_START: u64 = MIB + OTHER_SIZE;

pub fn divide(disk: &Disk) {
    for (name, layout) in
        [("other", Layout::default().size(OTHER_SIZE)), ("store", Layout::default())]
    {
        slices::create(disk.open().unwrap(), &[name], layout, Options::default()).unwrap();
    }
}

pub fn of_store(device: &Queue) -> barelog::Result<Queue> {
    slices::open(device, "store")
}

/// Only the other slice's first block is ever written, and no store may write outside its own.
pub fn assert_other_is_blank(disk: &Disk) {
    let rest = disk.peek(Extent::between(Address(MIB + 4096), Address(STORE_START)));
    assert!(rest.iter().all(|&byte| byte == 0), "the store has written to another slice");
}

impl Life<'_, '_> {
    /// The flush of this write may fail and lose the store's cached writes, which the store must then not acknowledge.
    pub fn write_other_slice(&mut self) {
        if !self.world.profile.is_in_slice || self.world.has_faulted() {
            return;
        }
        let armed = self.world.arm(false);
        let device = self.world.disk.add_queue(&DeviceOptions::default()).unwrap();
        let other = slices::open(&device, "other");
        self.world.arm(armed);
        let mut other = match other {
            // An earlier write of it has timed out.
            Err(Error::Open(error)) if matches!(*error, OpenError::Locked(_)) => return,
            other => other.unwrap(),
        };
        let block = other.pool(4096).take_past_limit(4096).unwrap();
        let failed = other.run(Command::write(Address(0), block).durable()).is_err();
        self.world.tally.add(Event::OtherSliceFailed, failed.into());
    }
}
