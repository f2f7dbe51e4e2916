//! Opens the jobs' targets, and runs the jobs stage by stage.

use std::ops::RangeFrom;
use std::path::Path;

use anyhow::{Context, Result};

use crate::engines::{self, Session};
use crate::flamegraph::Profile;
use crate::job::Job;
use crate::logs::Logs;
use crate::measure::{self, Stage};
use crate::target;

pub(crate) fn run<'a>(
    jobs: &'a [Job],
    force: bool,
    flamegraph: Option<&Path>,
) -> Result<Vec<Stage<'a>>> {
    let targets = by_target(jobs);
    let named = |job: &Job| job.filename.to_string();
    // No target is touched unless all of them may be.
    for jobs in &targets {
        target::check(jobs, force).with_context(|| named(jobs[0]))?;
    }
    // A log that cannot be made shows now, and not after the earlier stages have run.
    let threads = jobs.iter().flat_map(|job| (0..job.numjobs).map(move |_| job));
    for (number, job) in (1..).zip(threads) {
        Logs::create(&job.logs, &job.name, number)?;
    }
    let mut profile = flamegraph.map(Profile::new).transpose()?;
    let open = |jobs: &Vec<&'a Job>| {
        let session = target::clear(jobs).and_then(|()| engines::open(jobs));
        Ok((jobs[0], session.with_context(|| named(jobs[0]))?))
    };
    let sessions = targets.iter().map(open).collect::<Result<Vec<_>>>()?;

    profile.as_mut().map(Profile::start).transpose()?;
    let stages = jobs.chunk_by(|one, next| one.stage == next.stage);
    let mut numbers = 1..;
    let stages = stages.map(|jobs| stage(jobs, &sessions, &mut numbers)).collect::<Result<_>>()?;
    profile.map(Profile::draw).transpose()?;

    for (job, session) in sessions {
        session.close().with_context(|| named(job))?;
    }
    Ok(stages)
}

fn by_target(jobs: &[Job]) -> Vec<Vec<&Job>> {
    let mut targets: Vec<Vec<&Job>> = Vec::new();
    for job in jobs {
        match targets.iter_mut().find(|others| others[0].filename == job.filename) {
            Some(others) => others.push(job),
            None => targets.push(vec![job]),
        }
    }
    targets
}

/// The threads take their `numbers` in turn.
fn stage<'a>(
    jobs: &'a [Job],
    sessions: &[(&Job, Box<dyn Session>)],
    numbers: &mut RangeFrom<usize>,
) -> Result<Stage<'a>> {
    let mut workers = Vec::new();
    for job in jobs {
        let found = sessions.iter().find(|(first, _)| first.filename == job.filename);
        let (_, session) = found.expect("every target is open");
        workers.push((job, session.workers(job).with_context(|| job.filename.to_string())?));
    }
    let device = || {
        let counts = sessions.iter().filter_map(|(_, session)| session.device());
        counts.reduce(|sum, more| sum.combine(more, u64::saturating_add))
    };
    measure::run(workers, numbers, device)
}
