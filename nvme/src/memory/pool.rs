//! Hands out buffers within a limit.

use std::sync::Arc;
use std::{fmt, io};

use super::buffer::pages_for;
use super::region::Region;
use super::{Buffer, Mapping, Memory, PAGE, REGION};
use crate::{Process, Status};

/// The smallest region, and a multiple of every CPU page size that Linux has.
const SMALLEST_REGION: usize = 256 << 10;

/// A source of [`Buffer`]s for one device, from [`Queue::pool`](crate::Queue::pool).
///
/// It maps memory as it is needed and then keeps it, so in a steady state taking a buffer is a
/// short search of a bitmap. A buffer holds whatever its last user left in it.
pub struct Pool {
    memory: Arc<dyn Memory>,
    regions: Vec<Arc<Region>>,
    /// Regions are whole multiples of this.
    step: usize,
    mapped: usize,
    limit: usize,
    /// Whether its owner maps ahead of need.
    supplied: bool,
    process: Process,
}

/// The mapping of a pool's next region, which can take milliseconds, as a value that needs no
/// access to the pool. See [`Pool::supply_ahead`].
#[must_use = "the pool has the memory once it receives it"]
pub struct Supply {
    memory: Arc<dyn Memory>,
    size: usize,
    region: Option<Region>,
    process: Process,
}

impl Supply {
    /// Maps the memory, and has the kernel back all of it now.
    pub fn run(&mut self) {
        if self.process.is_current() {
            self.region =
                self.memory.map(self.size).ok().inspect(Mapping::populate).map(Region::new);
        }
    }
}

impl Pool {
    pub(crate) fn new(memory: Arc<dyn Memory>, limit: usize, process: Process) -> Self {
        let step = (limit / 8).clamp(SMALLEST_REGION, REGION).next_power_of_two();
        Self {
            memory,
            regions: Vec::new(),
            step,
            mapped: 0,
            limit: limit.max(step),
            supplied: false,
            process,
        }
    }

    /// A buffer of `length` bytes, or `None` if other buffers must come back first.
    ///
    /// # Errors
    /// If the kernel refuses to map or pin more memory, or if the caller is a child of `fork`.
    pub fn take(&mut self, length: usize) -> io::Result<Option<Buffer>> {
        self.check_process()?;
        if length > self.largest() {
            return Ok(None);
        }
        if let Some(buffer) = self.reuse(length) {
            return Ok(Some(buffer));
        }
        let size = self.region_size(length);
        self.make_room(size).then(|| self.extend(size, length)).transpose()
    }

    /// Like [`take`](Self::take), but passes the limit rather than wait. The pool shrinks back
    /// as it is used again.
    pub fn take_past_limit(&mut self, length: usize) -> io::Result<Buffer> {
        self.check_process()?;
        if length > isize::MAX as usize / 2 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        if let Some(buffer) = self.reuse(length) {
            return Ok(buffer);
        }
        let size = self.region_size(length);
        self.make_room(size);
        self.extend(size, length)
    }

    /// Says that from now on the owner [orders](Self::order_ahead) a region whenever the pool is
    /// short, and maps it where that holds nobody up.
    pub fn supply_ahead(&mut self) {
        self.supplied = true;
    }

    /// Whether it is in use, is running out of mapped memory, and is going to be supplied.
    pub fn is_short(&self) -> bool {
        let free = || self.regions.iter().map(|region| region.free_bytes()).sum::<usize>();
        self.supplied
            && self.mapped > 0
            && self.mapped + self.step <= self.limit
            && free() < self.step / 2
    }

    /// The next region, if the pool [is short](Self::is_short).
    pub fn order_ahead(&self) -> Option<Supply> {
        self.is_short().then(|| Supply {
            memory: Arc::clone(&self.memory),
            size: self.step,
            region: None,
            process: self.process,
        })
    }

    /// Adds what it has ordered, unless it has grown to its limit meanwhile. If the kernel refused,
    /// the pool maps as it is asked again, and so reports the error.
    pub fn receive(&mut self, supply: Supply) {
        match supply.region.filter(|_| Arc::ptr_eq(&supply.memory, &self.memory)) {
            Some(region) if self.mapped + supply.size <= self.limit => self.add(Arc::new(region)),
            Some(_) => {}
            None => self.supplied = false,
        }
    }

    /// The longest buffer that fits within the limit.
    pub fn largest(&self) -> usize {
        self.limit / self.step * self.step
    }

    /// How many bytes the pool has mapped.
    pub fn mapped(&self) -> usize {
        self.mapped
    }

    /// A child of `fork` has none of the pool's memory.
    #[inline]
    fn check_process(&self) -> io::Result<()> {
        if self.process.is_current() { Ok(()) } else { Err(io::Error::other(Status::Forked)) }
    }

    fn region_size(&self, length: usize) -> usize {
        (pages_for(length) * PAGE).next_multiple_of(self.step)
    }

    /// A buffer from the memory that is mapped already.
    pub fn reuse(&mut self, length: usize) -> Option<Buffer> {
        self.check_process().ok()?;
        let buffer = self.regions.iter().find_map(|region| Buffer::lend(region, length))?;
        self.make_room(0);
        Some(buffer)
    }

    /// Unmaps unused regions until `size` more bytes fit, and says whether they do.
    fn make_room(&mut self, size: usize) -> bool {
        while self.mapped + size > self.limit {
            let unused = |region: &Arc<Region>| Arc::strong_count(region) == 1;
            let Some(index) = self.regions.iter().rposition(unused) else { return false };
            self.mapped -= self.regions.remove(index).mapping.length;
        }
        true
    }

    fn extend(&mut self, size: usize, length: usize) -> io::Result<Buffer> {
        let region = Arc::new(Region::new(self.memory.map(size)?));
        let buffer = Buffer::lend(&region, length).ok_or(io::ErrorKind::OutOfMemory)?;
        self.add(region);
        Ok(buffer)
    }

    fn add(&mut self, region: Arc<Region>) {
        self.mapped += region.mapping.length;
        // Small regions come first, so that small buffers do not pin the large ones.
        let size = region.mapping.length;
        let index = self.regions.partition_point(|other| other.mapping.length <= size);
        self.regions.insert(index, region);
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Pool({} of {} bytes mapped)", self.mapped, self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::PlainMemory;

    const MIB: usize = 1 << 20;

    fn pool(limit: usize) -> Pool {
        Pool::new(Arc::new(PlainMemory), limit, Process::current())
    }

    #[test]
    fn live_buffers_never_share_a_byte() {
        let (mut pool, mut random) = (pool(2 * MIB), fastrand::Rng::with_seed(1));
        let mut live = Vec::new();
        for round in 0..20_000_u32 {
            match pool.take(random.usize(..300_000)).unwrap() {
                Some(mut buffer) => {
                    assert_eq!(buffer.as_ptr().addr() % PAGE, 0);
                    buffer.truncate(random.usize(..400_000));
                    buffer.fill(round as u8);
                    let frozen = buffer.freeze();
                    live.push((frozen.slice(0..frozen.len() / 2), round as u8));
                    live.push((frozen, round as u8));
                }
                None => {
                    let (view, byte) = live.swap_remove(random.usize(..live.len()));
                    assert!(view.iter().step_by(509).all(|&found| found == byte));
                }
            }
            assert!(pool.mapped() <= 2 * MIB);
        }
    }

    #[test]
    fn a_supplied_pool_orders_before_it_runs_out_and_never_past_its_limit() {
        let (mut pool, mut held, mut orders) = (pool(8 * MIB), Vec::new(), 0);
        pool.supply_ahead();
        assert!(pool.order_ahead().is_none(), "one that is not used takes nothing");
        held.extend(pool.take(PAGE).unwrap());
        while let Some(buffer) = pool.reuse(PAGE) {
            held.push(buffer);
            for mut supply in [pool.order_ahead(), pool.order_ahead()].into_iter().flatten() {
                supply.run();
                pool.receive(supply);
                assert!(pool.mapped() <= 8 * MIB);
                orders += 1;
            }
        }
        assert_eq!((held.len() * PAGE, pool.mapped(), orders), (8 * MIB, 8 * MIB, 8));
    }

    #[test]
    fn unused_small_regions_make_way_for_a_large_buffer() {
        let mut pool = pool(8 * MIB);
        let small: Vec<_> = (0..8).map(|_| pool.take(MIB).unwrap().unwrap()).collect();
        assert!(pool.take(1).unwrap().is_none());
        drop(small);
        assert_eq!(pool.take(8 * MIB).unwrap().unwrap().len(), 8 * MIB);
    }

    #[test]
    fn a_pool_that_passed_its_limit_shrinks_back() {
        let mut pool = pool(MIB);
        let held: Vec<_> = (0..4).map(|_| pool.take_past_limit(MIB).unwrap()).collect();
        assert_eq!(pool.mapped(), 4 * MIB);
        drop(held);
        let _one = pool.take(1).unwrap().unwrap();
        assert_eq!(pool.mapped(), MIB);
    }
}
