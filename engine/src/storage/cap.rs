//! Which new caps a store can take.

use barelog_nvme::Geometry;

use crate::{Error, Result};

/// The size that the store has at once under a new cap, given its cap and size so far.
pub(crate) fn size_under(
    cap: Option<u64>,
    (max_size, size): (Option<u64>, u64),
    block: u64,
    device: &Geometry,
) -> Result<u64> {
    let refuse = |why: String| Err(Error::Unsuitable(format!("{why}; nothing is changed")));
    let limit = max_size.or((!device.growable).then_some(size));
    match (cap, limit) {
        (Some(_), None) => refuse("the store has no cap, so it grows by itself".into()),
        (Some(cap), Some(limit)) if cap < limit => refuse(format!(
            "the store may have {limit} bytes already, and only a backup and a restore can shrink it"
        )),
        _ if device.growable => Ok(size),
        (Some(cap), _) if cap > device.size => refuse(format!(
            "the device has only {} bytes, so enlarge it first, or choose a size within that",
            device.size
        )),
        _ => {
            let size = cap.unwrap_or(device.size);
            Ok(size - size % block)
        }
    }
}
