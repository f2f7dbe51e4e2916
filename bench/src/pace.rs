//! A job's rates: when each I/O is due, and the least rate that the job must keep.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use crate::direction::{ByDirection, Direction, by_direction};
use crate::units;

/// How long a job has to reach `rate_min`, and the shortest time over which that is measured.
const SETTLING: Duration = Duration::from_secs(2);
const CYCLE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, clap::Args)]
#[command(rename_all = "snake_case")]
pub(crate) struct RateOptions {
    /// I/Os a second that each thread offers. A latency then counts from the intended start. This
    /// and the next two take READS,WRITES too
    #[arg(long, alias = "rate-iops", value_name = "N", value_parser = by_direction(units::parse_size))]
    rate_iops: Option<ByDirection<u64>>,
    /// The same in bytes a second
    #[arg(long, value_name = "SIZE", value_parser = by_direction(units::parse_size))]
    rate: Option<ByDirection<u64>>,
    /// Fail if a thread moves fewer bytes a second
    #[arg(long, alias = "ratemin", value_name = "SIZE", value_parser = by_direction(units::parse_size))]
    rate_min: Option<ByDirection<u64>>,
    /// Even gaps between the I/Os of a rate, or random ones
    #[arg(long, value_name = "KIND", default_value = "linear", value_parser = ["linear", "poisson"])]
    rate_process: String,
}

/// The rates of one direction, in bytes a second.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    pub(crate) offered: Option<u64>,
    /// If that was given in I/Os.
    pub(crate) iops: Option<u64>,
    pub(crate) least: Option<u64>,
    is_poisson: bool,
}

impl RateOptions {
    /// As in fio, `rate_iops` counts I/Os of the least size.
    pub(crate) fn of(&self, direction: Direction, least_size: u64) -> Result<Rate, String> {
        let [iops, bytes, least] = [self.rate_iops, self.rate, self.rate_min]
            .map(|option| option?[direction as usize].filter(|&rate| rate > 0));
        if iops.is_some() && bytes.is_some() {
            return Err("--rate and --rate_iops both set the rate; leave one out".into());
        }
        let offered = bytes.or(iops.map(|iops| iops.saturating_mul(least_size)));
        if offered.is_some() && least > offered {
            return Err("--rate_min is above the rate that the job offers; lower it".into());
        }
        Ok(Rate { offered, iops, least, is_poisson: self.rate_process == "poisson" })
    }
}

/// When one thread's next I/O is due. Each direction has a schedule of its own.
pub(crate) struct Pace {
    start: Instant,
    rates: [Rate; 2],
    /// The bytes that each direction has used of its rate.
    used: [f64; 2],
    direction: Direction,
    random: SmallRng,
}

impl Pace {
    /// `None` if no direction has a rate. The first I/O is due as if `delay` bytes had gone before.
    pub(crate) fn new(rates: [Rate; 2], start: Instant, delay: f64, seed: u64) -> Option<Self> {
        let has_rate = |&direction: &Direction| rates[direction as usize].offered.is_some();
        let direction = Direction::TRANSFERS.into_iter().find(has_rate)?;
        let random = SmallRng::seed_from_u64(seed);
        Some(Self { start, rates, used: [delay; 2], direction, random })
    }

    /// `None` if its direction has no rate.
    #[inline]
    pub(crate) fn due(&self) -> Option<Instant> {
        self.due_of(self.direction)
    }

    fn due_of(&self, direction: Direction) -> Option<Instant> {
        let rate = self.rates[direction as usize].offered?;
        Some(self.start + Duration::from_secs_f64(self.used[direction as usize] / rate as f64))
    }

    /// Settles the direction of a mix's next I/O. As in fio, one that is ahead of its rate gives
    /// way to the other, so the rates overrule the mix.
    pub(crate) fn choose(&mut self, wanted: Direction, now: Instant) -> Direction {
        let other = if wanted == Direction::Read { Direction::Write } else { Direction::Read };
        let due = self.due_of(wanted);
        self.direction = if due > Some(now) && self.due_of(other) < due { other } else { wanted };
        self.direction
    }

    /// Counts the I/O that was due.
    pub(crate) fn advance(&mut self, bytes: u64) {
        let direction = self.direction as usize;
        let gap = if self.rates[direction].is_poisson { self.random.sample(Exp1) } else { 1.0 };
        self.used[direction] += bytes as f64 * gap;
    }
}

/// Holds one direction of a thread against its `rate_min`.
pub(crate) struct RateCheck {
    least: u64,
    /// When the current cycle began, and the bytes until then.
    cycle: Option<(Duration, u64)>,
}

impl RateCheck {
    pub(crate) fn new(rate: Rate) -> Option<Self> {
        Some(Self { least: rate.least?, cycle: None })
    }

    /// Takes the time and the bytes so far, after a completion.
    pub(crate) fn check(&mut self, elapsed: Duration, bytes: u64) -> Result<()> {
        match self.cycle {
            None if elapsed < SETTLING => return Ok(()),
            None => {}
            Some((began, _)) if elapsed < began + CYCLE => return Ok(()),
            Some((began, before)) => {
                let rate = ((bytes - before) as f64 / (elapsed - began).as_secs_f64()) as u64;
                let least = self.least;
                ensure!(rate >= least, "rate_min={least}B/s is not met: a thread moved {rate}B/s");
            }
        }
        self.cycle = Some((elapsed, bytes));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poisson_process_has_the_same_mean_gap_and_exponential_gaps() {
        for (is_poisson, expected_short) in [(false, 0.0), (true, 1.0 - (-0.5_f64).exp())] {
            let rate = Rate { offered: Some(4_096_000), is_poisson, ..Rate::default() };
            let (start, mut short) = (Instant::now(), 0.0);
            let mut pace = Pace::new([Rate::default(), rate], start, 0.0, 1).unwrap();
            for _ in 0..10_000 {
                let before = pace.due().unwrap();
                pace.advance(4096);
                short += f64::from(pace.due().unwrap() - before < Duration::from_micros(500));
            }
            assert!(((pace.due().unwrap() - start).as_secs_f64() - 10.0).abs() < 0.4);
            assert!((short / 10_000.0 - expected_short).abs() < 0.02, "{short}");
        }
    }

    #[test]
    fn the_least_rate_is_held_against_each_whole_cycle_after_the_settling() {
        let mut check = RateCheck { least: 1000, cycle: None };
        for (milliseconds, bytes) in [(1900, 1), (2000, 2), (2900, 3), (3000, 1002), (5000, 3002)] {
            check.check(Duration::from_millis(milliseconds), bytes).unwrap();
        }
        let error = check.check(Duration::from_secs(6), 4001).unwrap_err();
        assert!(error.to_string().contains("999B/s"), "{error}");
    }
}
