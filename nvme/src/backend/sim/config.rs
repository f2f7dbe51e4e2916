//! The settings of a simulated disk.

/// What kind of disk to simulate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Decides every choice that the disk makes.
    pub seed: u64,
    /// Its size at first, in bytes.
    pub size: u64,
    /// If set, it grows like a file, until it is this large.
    pub grows_to: Option<u64>,
    /// The unit of addressing, and of tearing.
    pub sector_size: u32,
    /// The longest transfer.
    pub max_transfer: u32,
    /// Whether completed writes can be lost until they are flushed.
    pub volatile_cache: bool,
    /// Whether a durable write passes the cache by. If not, it is a write and then a flush.
    pub native_fua: bool,
    /// Whether transfers take effect and complete in any order, over several polls. If not, each
    /// poll finishes all of them in order.
    pub reorders: bool,
    /// Whether its queues lend commands out as blocking calls, as those on a file do.
    pub blocking_calls: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            seed: 0,
            size: 16 << 20,
            grows_to: None,
            sector_size: 512,
            max_transfer: 1 << 20,
            volatile_cache: true,
            native_fua: true,
            reorders: true,
            blocking_calls: false,
        }
    }
}
