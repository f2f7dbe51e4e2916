//! The userspace NVMe driver.

use crate::{DeviceOptions, OpenError, Queue};

pub(crate) fn open(_: &str, _: u32, _: &DeviceOptions) -> Result<Queue, OpenError> {
    Err(OpenError::unsupported("this build has no NVMe driver", "use a path"))
}
