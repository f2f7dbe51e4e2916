//! Tells which store a device holds.

use crate::open::{superblocks, survey};
use crate::{Device, Options, Result};

/// The [id](crate::Info::store_id) of the store on a device. It reads only the superblock and writes
/// nothing, so it works where an open is refused for other damage.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// let id = barelog::Store::create(&path, Default::default())?.info()?.store_id;
/// assert_eq!(barelog::store_id(&path, Default::default())?, id);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(hidden)]
pub fn store_id(device: impl Into<Device>, options: Options) -> Result<u128> {
    let options = options.read_only(true);
    device.into().with(|device| {
        let mut queue = device.open_beside_owner(&options)?;
        Ok(superblocks(survey(&mut queue)?, &queue, &options, &mut Vec::new())?.current().store_id)
    })
}
