//! The report in the shape of fio's JSON, with some figures more.

use serde_json::{Map, Value, json};

use super::entry::{Entry, PERCENTILES, options};
use crate::meter::{Direction, Tally};

pub(super) fn report(entries: &[Entry]) -> Value {
    let jobs: Vec<_> = entries.iter().map(entry).collect();
    json!({ "barelog-bench version": env!("CARGO_PKG_VERSION"), "jobs": jobs })
}

fn entry(Entry { job, tallies, costs, .. }: &Entry) -> Value {
    let usage = costs.usage;
    let options = options(job).into_iter().map(|(name, value)| (name.into(), value.into()));
    let runtime = tallies.iter().map(|tally| tally.elapsed).max().unwrap_or_default();
    let mut report = json!({
        "jobname": job.name,
        "groupid": job.group,
        "error": 0,
        "job options": Map::from_iter(options),
        "job_runtime": runtime.as_millis() as u64,
        "usr_cpu": usage.percent_of_a_core(usage.user),
        "sys_cpu": usage.percent_of_a_core(usage.system),
        "ctx": usage.context_switches,
        "cpu_ns_per_io": costs.cpu_nanoseconds_per_io(),
        "allocations_per_io": costs.per_io(usage.allocations),
        "disk_bytes_per_user_byte": costs.per_user_byte(|usage| usage.disk_bytes_written),
    });
    for (direction, tally) in Direction::ALL.into_iter().zip(tallies) {
        report[direction.name()] = match direction {
            Direction::Sync => json!({ "total_ios": tally.ios(), "lat_ns": latencies(tally) }),
            _ => transfers(tally),
        };
    }
    if let Some(description) = &job.description {
        report["desc"] = description.as_str().into();
    }
    if let Some(device) = usage.device {
        report["device"] = json!({
            "backend": device.backend.to_string(),
            "bytes_written": device.bytes_written,
            "bytes_per_user_byte": costs.device_bytes_per_user_byte(),
            "barriers": device.barriers,
            "groups": device.groups,
            "checkpoints": device.checkpoints,
            "reads": device.reads,
            "reads_per_record": costs.per_read(device.reads),
            "bytes_read_per_record": costs.per_read(device.bytes_read),
        });
    }
    report
}

fn transfers(tally: &Tally) -> Value {
    let bandwidth = tally.per_second(tally.bytes) as u64;
    json!({
        "io_bytes": tally.bytes,
        "io_kbytes": tally.bytes / 1024,
        "bw_bytes": bandwidth,
        "bw": bandwidth / 1024,
        "iops": tally.per_second(tally.ios()),
        "runtime": tally.elapsed.as_millis() as u64,
        "total_ios": tally.ios(),
        // Submission is not timed apart, so these two are the same.
        "clat_ns": latencies(tally),
        "lat_ns": latencies(tally),
    })
}

fn latencies(Tally { latencies, .. }: &Tally) -> Value {
    let mut report = json!({
        "min": latencies.min(),
        "max": latencies.max(),
        "mean": latencies.mean(),
        "stddev": latencies.stdev(),
        "N": latencies.len(),
    });
    if !latencies.is_empty() {
        let percentile = |at| (format!("{at:.6}"), latencies.value_at_percentile(at).into());
        report["percentile"] = Map::from_iter(PERCENTILES.map(percentile)).into();
    }
    report
}
