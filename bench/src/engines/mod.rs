//! The engines that a job can run on.

mod block;
mod file;
mod group_commit;
// Without the feature, no peer reads the fields of a batch or of the settings.
#[cfg_attr(not(feature = "peers"), allow(dead_code))]
pub(crate) mod peers;
mod polled;
mod session;
mod store;

use anyhow::Result;

pub(crate) use self::polled::admit;
pub(crate) use self::session::Session;
use crate::engine_kind::Engine;
use crate::job::Job;
use crate::pattern::Pattern;
use crate::units::Amount;

/// Says what a job's engine cannot do of it.
pub(crate) fn check(job: &Job) -> Result<(), String> {
    let is_placed = [job.offset, job.offset_increment] != [Amount::Bytes(0); 2];
    match job.engine {
        Engine::Block => block::check(job),
        _ if is_placed || matches!(job.size, Some(Amount::Percent(_))) => {
            Err("--offset, --offset_increment and a --size in percent need --engine block".into())
        }
        _ if !job.has_one_size() || job.skip != 0 => {
            Err("records have one size and no place; --bsrange, --bssplit, --blockalign and a \
                 :SIZE after --rw need --engine block"
                .into())
        }
        _ if job.fill_device || job.verify_pattern.is_some() || job.logs.has_offsets() => {
            Err("--fill_device, --verify_pattern and --log_offset need --engine block".into())
        }
        _ if job.rw != Pattern::Append && !job.rw.only_reads() => {
            Err("this --rw needs --engine block; on a store, readers and appenders are jobs of \
                     their own"
                .into())
        }
        Engine::Barelog => store::check(job),
        _ if job.rw != Pattern::Append || job.verify => {
            Err("reads and --verify need --engine barelog or --engine block".into())
        }
        _ if job.io != barelog::IoMode::Auto => {
            Err("this --engine has no back end to choose; leave --io out".into())
        }
        Engine::File => file::check(job),
        _ => peers::check(job),
    }
}

/// Prepares the target that these jobs share.
pub(crate) fn open(jobs: &[&Job]) -> Result<Box<dyn Session>> {
    Ok(match jobs[0].engine {
        Engine::Barelog if jobs[0].polled => Box::new(polled::Polled::open(jobs[0])?),
        Engine::Barelog => Box::new(store::Threaded::open(jobs)?),
        Engine::Block => Box::new(block::Blocks::open(jobs)?),
        Engine::File => Box::new(file::Log::open(jobs)?),
        _ => Box::new(peers::Peer::open(jobs)?),
    })
}
