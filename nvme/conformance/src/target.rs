//! What the checks run on.

use barelog_nvme::{DeviceOptions, IoMode, Locator, OpenError, Queue, open, sim};

use crate::device::Device;

/// A device whose contents the checks may destroy.
pub enum Target {
    /// A device that a locator names, with the back end for a path.
    At(Locator, IoMode),
    /// A simulated disk.
    Sim(sim::Disk),
}

impl Target {
    pub(crate) fn try_open(
        &self,
        change: impl FnOnce(&mut DeviceOptions),
    ) -> Result<Queue, OpenError> {
        let mut options = DeviceOptions::default();
        change(&mut options);
        options.punch_holes = true;
        match self {
            Self::At(locator, io) => {
                options.io = *io;
                open(locator, &options)
            }
            Self::Sim(disk) => disk.open_with(&options),
        }
    }

    /// Opens it with the default options.
    pub fn open(&self) -> Device {
        self.try_open(|_| {}).unwrap().into()
    }
}
