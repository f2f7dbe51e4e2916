//! The order in which a thread visits its blocks or records.

use crate::direction::Direction;
use crate::distribution::Sampler;
use crate::job::Job;

/// An endless run of the numbers below a count.
pub(crate) struct Order {
    count: u64,
    position: u64,
    kind: Kind,
}

enum Kind {
    Sequential,
    /// Each number comes once in a pass, as with fio's random map.
    Shuffled {
        bits: u32,
        key: u64,
    },
    Random(Sampler),
}

impl Order {
    pub(crate) fn new(job: &Job, thread: usize, direction: Direction, count: u64) -> Self {
        let seed = job.seed_for("order", thread);
        let kind = match (job.rw.is_random(), job.random_map) {
            (false, _) => Kind::Sequential,
            (true, true) => Kind::Shuffled { bits: count.next_power_of_two().ilog2(), key: seed },
            (true, false) => {
                let (distribution, spacing) =
                    (&job.distributions[direction as usize], job.sizes[direction as usize].align);
                Kind::Random(Sampler::new(distribution, count, spacing, seed, direction))
            }
        };
        // Sequential threads start evenly spread, so that they do not follow each other.
        Self { count, position: count / job.numjobs as u64 * thread as u64, kind }
    }

    #[inline(always)]
    pub(crate) fn take(&mut self) -> u64 {
        match &mut self.kind {
            Kind::Sequential => {
                let taken = self.position;
                self.position = if taken + 1 == self.count { 0 } else { taken + 1 };
                taken
            }
            Kind::Shuffled { bits, key } => loop {
                self.position += 1;
                let shuffled = shuffle(self.position, *bits, *key);
                if shuffled < self.count {
                    break shuffled;
                }
            },
            Kind::Random(sampler) => sampler.draw(),
        }
    }
}

/// A permutation of the numbers of so many bits: each step can be undone.
fn shuffle(number: u64, bits: u32, key: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let round = |number: u64, key| {
        let mixed = number.wrapping_mul(ODD).wrapping_add(key) & ((1 << bits) - 1);
        mixed ^ mixed >> (bits / 2 + 1)
    };
    round(round(number, key), key >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffled_pass_takes_each_number_once() {
        for count in [1_u64, 2, 3, 64, 1000, 1025] {
            let kind = Kind::Shuffled { bits: count.next_power_of_two().ilog2(), key: 7 };
            let mut order = Order { count, position: count / 3, kind };
            let mut taken: Vec<_> = (0..count).map(|_| order.take()).collect();
            assert!(count < 64 || !taken.is_sorted());
            taken.sort_unstable();
            assert_eq!(taken, Vec::from_iter(0..count));
        }
    }
}
