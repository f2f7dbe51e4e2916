//! The shape of one run. Each swarm turns a different set of features and faults on, since a run
//! with all of them at once rarely gets deep into any.

use barelog::{Key, Options};
use barelog_nvme::Action;
use barelog_nvme::sim::Config;
use fastrand::Rng;

use crate::faults::{EVERY_FAULT, Kind, MIB, Plan};
use crate::slices::STORE_START;
use crate::workload::{ACTS, Act};

const KIB: u64 = 1 << 10;

#[derive(Clone, Debug)]
pub struct Profile {
    pub disk: Config,
    pub options: Options,
    pub plan: Plan,
    /// Whether a bit rots, once, between two opens.
    pub rots: bool,
    pub is_in_slice: bool,
    /// If the store begins in release 0.1's format: the life from which an open may upgrade it.
    pub upgrade_from: Option<u32>,
    /// How many times the store is opened, and the most steps between two of those.
    pub lives: u32,
    pub steps: u32,
    pub partitions: u8,
    /// Each act, as often as its weight.
    pub acts: Vec<Act>,
    /// The longest small record, and the longest large one.
    pub small: usize,
    pub large: usize,
    /// The length from which records are a body.
    pub threshold: usize,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn disk(random: &mut Rng, size: u64) -> Config {
    let mut disk = Config::default();
    disk.seed = random.u64(..);
    (disk.size, disk.grows_to) = if random.bool() { (size, None) } else { (0, Some(size)) };
    disk.sector_size = pick(random, &[512, 4096]);
    disk.max_transfer = pick(random, &[16 << 10, 1 << 20, 1 << 20]);
    disk.volatile_cache = random.u8(..8) > 0;
    disk.native_fua = random.bool();
    disk.reorders = random.u8(..8) > 0;
    disk
}

impl Profile {
    /// Every fourth has an encrypted store, and every fourth one of release 0.1's format. Every
    /// third has it in a slice, if its disk neither grows nor lies.
    pub fn swarm(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let mut profile = Self::in_clear(random);
        if seed.is_multiple_of(3) && profile.disk.grows_to.is_none() && !profile.lies() {
            profile.disk.size = STORE_START + profile.disk.size.next_multiple_of(MIB);
            profile.is_in_slice = true;
        }
        match seed % 4 {
            1 => Self { upgrade_from: Some(random.u32(..profile.lives)), ..profile },
            3 => profile.encrypted(),
            _ => profile,
        }
    }

    /// Where the store begins on its disk.
    pub fn start(&self) -> u64 {
        if self.is_in_slice { STORE_START } else { 0 }
    }

    fn encrypted(self) -> Self {
        Self { options: self.options.clone().key(Key::new(&[7; 32])), ..self }
    }

    fn in_clear(random: &mut Rng) -> Self {
        if random.u8(..8) == 0 {
            return Self::flood(random);
        }
        // Most runs crash often. Some live long, so that the WAL and the disk fill.
        let (lives, steps) =
            pick(random, &[(80, 10), (80, 10), (60, 25), (60, 25), (30, 60), (4, 1200)]);
        let threshold = pick(random, &[300, 3000, 3000, 20_000, 65_536]);
        let options = Options::default()
            .wal_size(MIB)
            .body_threshold(threshold as u64)
            .memory_budget(pick(random, &[4 * MIB, 16 * MIB]))
            .retained_capacity(pick(random, &[200 * KIB, 1024 * MIB, 1024 * MIB]))
            .group_wal_extent(pick(random, &[4 * KIB, 32 * KIB, 8 * MIB]))
            .group_body_work(pick(random, &[1, 32 * KIB, 8 * MIB]));

        let mut acts = Vec::new();
        for &(act, weight) in ACTS {
            let factor = if matches!(act, Act::Poll | Act::Append) {
                random.usize(1..=3)
            } else {
                pick(random, &[0, 1, 1, 3])
            };
            acts.extend(std::iter::repeat_n(act, weight * factor));
        }
        let mode = random.u8(..8);
        let plan = match mode {
            0 | 1 => Plan::None,
            2 => Plan::Once {
                index: random.u64(..600),
                fault: pick(random, &[Kind::Lose, Kind::Misdirect]),
            },
            3 => Plan::Only {
                action: pick(random, &[Action::Write, Action::Write, Action::Read]),
                one_in: pick(random, &[6, 20]),
            },
            _ => {
                let mut kinds: Vec<_> =
                    EVERY_FAULT.into_iter().filter(|kind| !kind.is_silent()).collect();
                random.shuffle(&mut kinds);
                kinds.truncate(pick(random, &[1, 2, 3, 11]));
                let one_in = pick(random, &[30, 100, 500]);
                Plan::Random { kinds, one_in, superblocks_one_in: pick(random, &[8, one_in]) }
            }
        };
        if let Plan::Only { action, .. } = plan {
            // These are the acts that such errors matter most to.
            let stressed = match action {
                Action::Read => [Act::OpenCursor, Act::Read, Act::Checkpoint],
                _ => [Act::Install, Act::OpenInFlight, Act::Read],
            };
            acts.extend(stressed.repeat(12));
        }
        let size = pick(random, &[1664 * KIB, 2 * MIB, 3 * MIB]);
        let profile = Self {
            disk: disk(random, size),
            options,
            // A device that lies does so once, and its damage then stays, so those runs are shorter.
            lives: if mode == 1 || mode == 2 { lives.min(12) } else { lives },
            plan,
            rots: mode == 1,
            is_in_slice: false,
            upgrade_from: None,
            steps,
            partitions: pick(random, &[1, 2, 4, 12]),
            acts,
            small: pick(random, &[20, 300, threshold]).min(threshold),
            large: threshold * pick(random, &[2, 2, 6]).min(200_000 / threshold),
            threshold,
        };
        if mode == 0 && random.u8(..4) == 0 { profile.with_failing_growth() } else { profile }
    }

    /// A growth is tried in ever smaller steps, so only frequent errors on a file system that
    /// fills make it fail for good.
    fn with_failing_growth(mut self) -> Self {
        (self.disk.size, self.disk.grows_to) = (0, Some(1664 * KIB));
        self.acts.extend([Act::AppendLarge, Act::AppendLarge, Act::Drain].repeat(30));
        let plan = Plan::Only { action: Action::Grow, one_in: 1 };
        Self { plan, lives: 12, steps: 200, large: self.large.max(60_000), ..self }
    }

    /// Appends faster than a slow device takes them, so that the WAL and the memory run out and
    /// whatever a checkpoint releases is used again at once.
    fn flood(random: &mut Rng) -> Self {
        let large = pick(random, &[0, 1, 6]);
        let weights = [
            (Act::Poll, 30),
            (Act::Append, 12),
            (Act::AppendLarge, large),
            (Act::Trim, 2),
            (Act::Reserve, large.min(1)),
            (Act::Checkpoint, 1),
            (Act::Compact, random.usize(..2)),
            (Act::SetCompression, random.usize(..2)),
            (Act::ReadBeside, random.usize(..2)),
        ];
        let (disk, options) = (disk(random, 8 * MIB), Options::default().memory_budget(4 * MIB));
        // The WAL of a file grows under this load, unless it is given a size.
        let grows = disk.grows_to.is_some() && random.u8(..4) > 0;
        // With this threshold, half of the groups are too small to be packed.
        let threshold = if grows { 256 << 10 } else { 64 << 10 };
        let options = options.body_threshold(threshold as u64);
        let kinds = if grows {
            vec![Kind::Slow, Kind::Slow, Kind::CutPower, Kind::FailAfter]
        } else {
            vec![Kind::Slow]
        };
        Self {
            disk,
            options: if grows { options } else { options.wal_size(MIB) },
            plan: Plan::Random {
                kinds,
                one_in: 200,
                superblocks_one_in: if grows { 8 } else { 2 },
            },
            rots: false,
            is_in_slice: false,
            upgrade_from: None,
            lives: 8,
            steps: 500,
            partitions: 2,
            acts: weights
                .into_iter()
                .flat_map(|(act, weight)| std::iter::repeat_n(act, weight))
                .collect(),
            small: 60_000,
            large: threshold + 135_000,
            threshold,
        }
    }

    /// A scenario with a little of everything, short enough to try each fault at each transfer.
    pub fn short(seed: u64, plan: Plan) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let mut disk = disk(random, 2 * MIB);
        (disk.volatile_cache, disk.reorders, disk.native_fua) =
            (true, true, seed.is_multiple_of(2));
        disk.max_transfer = 1 << 20;
        let profile = Self {
            disk,
            options: Options::default().wal_size(MIB).body_threshold(3000).memory_budget(4 * MIB),
            plan,
            rots: false,
            is_in_slice: false,
            upgrade_from: None,
            lives: 3,
            steps: 40,
            partitions: 3,
            // The stories put each fault at each step of a backup.
            acts: ACTS
                .iter()
                .filter(|(act, _)| {
                    ![Act::Backup, Act::ReadBeside, Act::WriteOtherSlice].contains(act)
                })
                .flat_map(|&(act, weight)| std::iter::repeat_n(act, weight.max(3)))
                .collect(),
            small: 300,
            large: 9000,
            threshold: 3000,
        };
        if seed % 2 == 1 { profile.encrypted() } else { profile }
    }

    /// Whether the device may lose data without a word.
    pub fn lies(&self) -> bool {
        self.rots || self.plan.is_silent()
    }
}
