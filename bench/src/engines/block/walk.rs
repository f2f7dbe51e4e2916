//! Where each of a thread's blocks lies, and how large it is.

use anyhow::{Result, ensure};
use barelog_nvme::{Address, Extent};
use fixedbitset::FixedBitSet;

use crate::direction::Direction;
use crate::job::Job;
use crate::order::Order;

/// A map of so many blocks takes 1 GiB.
const MOST_MAPPED: u64 = 1 << 33;
/// How many units of the map are searched in a row.
const NEAR: usize = 512;

pub(super) struct Walk<'a> {
    job: &'a Job,
    region: Extent,
    random: fastrand::Rng,
    kind: Kind,
}

enum Kind {
    /// A pass begins and ends at `origin`. Both count bytes from the start of the region.
    Sequential { origin: u64, position: u64 },
    /// Blocks of one size, whose order alone sees to it that a pass takes each once.
    Plain(Order),
    /// fio's random map, for blocks of several sizes. A block ends early where it meets one that
    /// this pass has taken. The map and `free` count units of the least size.
    Mapped { order: Order, taken: FixedBitSet, free: usize },
    /// For reads and for writes.
    Unmapped([Order; 2]),
}

impl<'a> Walk<'a> {
    pub(super) fn new(job: &'a Job, thread: usize, region: Extent) -> Result<Self> {
        let units = region.length / job.bs;
        let order = |direction: Direction| {
            let sizes = &job.sizes[direction as usize];
            Order::new(job, thread, direction, (region.length - sizes.least) / sizes.align + 1)
        };
        let kind = if !job.rw.is_random() {
            // The threads start evenly spread, so that they do not follow each other.
            let origin = units / job.numjobs as u64 * thread as u64 * job.bs;
            Kind::Sequential { origin, position: origin }
        } else if !job.random_map {
            Kind::Unmapped(Direction::TRANSFERS.map(order))
        } else if job.has_one_size() {
            Kind::Plain(order(Direction::Read))
        } else {
            Kind::Mapped { order: order(Direction::Read), taken: map(units)?, free: 0 }
        };
        let random = fastrand::Rng::with_seed(job.seed_for("sizes", thread));
        Ok(Self { job, region, random, kind })
    }

    #[inline]
    pub(super) fn take(&mut self, direction: Direction) -> Extent {
        let (sizes, end) = (&self.job.sizes[direction as usize], self.region.length);
        let (start, length) = match &mut self.kind {
            Kind::Sequential { origin, position } => {
                let start = if *position + sizes.least > end { 0 } else { *position };
                let limit = if start + sizes.least <= *origin { *origin } else { end };
                let length = sizes.draw(&mut self.random, limit - start);
                let skipped = |from: u64| from.checked_add_signed(self.job.skip);
                *position = skipped(start + length).or(skipped(end)).unwrap_or(0);
                (start, length)
            }
            Kind::Plain(order) => (order.take() * sizes.least, sizes.least),
            Kind::Mapped { order, taken, free } => {
                if *free == 0 {
                    taken.clear();
                    *free = taken.len();
                }
                // As in fio, a block that is taken gives way to the next free one. If none is near,
                // the order finds one: it has each unit once in a lap.
                let near = (self.random.usize(..taken.len())..taken.len()).take(NEAR);
                let mut units = near.chain(std::iter::repeat_with(|| order.take() as usize));
                let first = units.find(|&unit| !taken[unit]).expect("it never ends");
                let start = first as u64 * sizes.least;
                let wanted = sizes.draw(&mut self.random, end - start) / sizes.least;
                let count = (first..first + wanted as usize).take_while(|&it| !taken[it]).count();
                taken.insert_range(first..first + count);
                *free -= count;
                (start, count as u64 * sizes.least)
            }
            Kind::Unmapped(orders) => {
                let start = orders[direction as usize].take() * sizes.align;
                (start, sizes.draw(&mut self.random, end - start))
            }
        };
        Extent::new(Address(self.region.start.0 + start), length)
    }
}

/// A bit for each of so many blocks.
pub(super) fn map(blocks: u64) -> Result<FixedBitSet> {
    ensure!(
        blocks <= MOST_MAPPED,
        "a map of its {blocks} blocks would take over 1 GiB of memory; lower --size"
    );
    Ok(FixedBitSet::with_capacity(blocks as usize))
}
