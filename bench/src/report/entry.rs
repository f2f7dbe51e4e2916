//! The figures of one job, which both formats of the report print.

use crate::direction::Direction;
use crate::job::Job;
use crate::measure::Stage;
use crate::meter::Tally;
use crate::options::spelling;
use crate::units::Amount;
use crate::usage::Usage;

/// fio's default list.
pub(super) const PERCENTILES: [f64; 17] =
    [1., 5., 10., 20., 30., 40., 50., 60., 70., 80., 90., 95., 99., 99.5, 99.9, 99.95, 99.99];

/// One job of the report: a thread, or with `group_reporting` a group's threads.
pub(super) struct Entry<'a> {
    /// That of its first thread.
    pub(super) job: &'a Job,
    pub(super) threads: usize,
    pub(super) tallies: [Tally; 3],
    pub(super) costs: Costs<'a>,
}

/// What the whole stage used, and what it did for that.
#[derive(Clone, Copy)]
pub(super) struct Costs<'a> {
    pub(super) usage: &'a Usage,
    pub(super) reads: u64,
    pub(super) writes: u64,
    pub(super) whole: &'a (Usage, u64),
}

impl Costs<'_> {
    pub(super) fn per_io(&self, amount: u64) -> f64 {
        amount as f64 / (self.reads + self.writes) as f64
    }

    pub(super) fn cpu_nanoseconds_per_io(&self) -> f64 {
        self.per_io(self.usage.cpu().as_nanos() as u64)
    }

    /// For the bytes that `count` takes from a usage. This includes the ramp.
    pub(super) fn per_user_byte(&self, count: fn(&Usage) -> Option<u64>) -> Option<f64> {
        let (usage, user_bytes) = self.whole;
        Some(count(usage)? as f64 / *user_bytes as f64)
    }

    pub(super) fn device_bytes_per_user_byte(&self) -> f64 {
        self.per_user_byte(|usage| Some(usage.device?.bytes_written)).unwrap_or(f64::NAN)
    }

    pub(super) fn per_read(&self, amount: u64) -> f64 {
        amount as f64 / self.reads as f64
    }
}

pub(super) fn entries<'a>(stage: &'a Stage) -> Vec<Entry<'a>> {
    let all =
        |direction| stage.threads.iter().map(move |(_, tallies)| &tallies[direction as usize]);
    let costs = Costs {
        usage: &stage.usage,
        reads: all(Direction::Read).map(Tally::ios).sum(),
        writes: all(Direction::Write).map(Tally::ios).sum(),
        whole: &stage.whole,
    };
    let mut entries: Vec<Entry> = Vec::new();
    for (job, tallies) in &stage.threads {
        match entries.last_mut() {
            Some(last) if job.group_reporting && last.job.group == job.group => {
                last.threads += 1;
                last.tallies.iter_mut().zip(tallies).for_each(|(sum, more)| sum.add(more));
            }
            _ => entries.push(Entry { job, threads: 1, tallies: tallies.clone(), costs }),
        }
    }
    entries
}

pub(super) fn options(job: &Job) -> Vec<(&'static str, String)> {
    let size = match job.size {
        Some(Amount::Percent(percent)) => format!("{percent}%"),
        None if job.fill_device => "100%".into(),
        _ => job.size().to_string(),
    };
    let bs = match job.largest_block() {
        largest if largest > job.bs => format!("{}-{largest}", job.bs),
        _ => job.bs.to_string(),
    };
    let mut options = vec![
        ("engine", spelling(&job.engine)),
        ("rw", spelling(&job.rw)),
        ("bs", bs),
        ("numjobs", job.numjobs.to_string()),
        ("iodepth", job.iodepth.to_string()),
        ("batch", job.batch.to_string()),
        ("partitions", job.partitions.to_string()),
        ("size", size),
    ];
    let rates = [
        ("rate_iops", job.rates.map(|rate| rate.iops)),
        ("rate", job.rates.map(|rate| rate.offered.filter(|_| rate.iops.is_none()))),
    ];
    let is_mix = (1..100).contains(&job.read_percent);
    for (name, [reads, writes]) in rates.into_iter().filter(|(_, rates)| *rates != [None; 2]) {
        let [reads, writes] = [reads, writes].map(|it| it.map_or(String::new(), |n| n.to_string()));
        options.push(match reads == writes {
            true => (name, reads),
            false => (name, [reads, writes].join(if is_mix { "," } else { "" })),
        });
    }
    options
}
