//! The report in the shape of fio's JSON, with some figures more.

use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::entry::{Entry, PERCENTILES, options};
use crate::direction::Direction;
use crate::meter::Tally;

/// The fio whose JSON this follows. Scripts choose the fields that they read by it.
const FIO_VERSION: &str = "fio-3.33";

pub(super) fn report(entries: &[Entry]) -> Value {
    let groups = entries.chunk_by(|one, next| one.job.group == next.job.group);
    let jobs = groups.flat_map(|group| {
        let bandwidths = Direction::ALL.map(|direction| {
            group.iter().map(|member| bandwidth(&member.tallies[direction as usize])).sum()
        });
        group.iter().map(move |member| entry(member, bandwidths))
    });
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    json!({
        "fio version": FIO_VERSION,
        "barelog-bench version": env!("CARGO_PKG_VERSION"),
        "timestamp": now.as_secs(),
        "timestamp_ms": now.as_millis() as u64,
        "jobs": jobs.collect::<Vec<_>>(),
    })
}

fn bandwidth(tally: &Tally) -> u64 {
    tally.per_second(tally.bytes) as u64
}

/// `of_group` has the bandwidth of the job's whole group in each direction.
fn entry(Entry { job, tallies, costs, .. }: &Entry, of_group: [u64; 3]) -> Value {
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
            _ => transfers(tally, of_group[direction as usize]),
        };
    }
    report["trim"] = transfers(&Tally::new(), 0);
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

fn transfers(tally: &Tally, of_group: u64) -> Value {
    let (bandwidth, [ios, bytes]) = (bandwidth(tally), &tally.samples);
    json!({
        "io_bytes": tally.bytes,
        "io_kbytes": tally.bytes / 1024,
        "bw_bytes": bandwidth,
        "bw": bandwidth / 1024,
        "iops": tally.per_second(tally.ios()),
        "runtime": tally.elapsed.as_millis() as u64,
        "total_ios": tally.ios(),
        "short_ios": 0,
        "drop_ios": 0,
        // Submission is not timed apart, as with fio's synchronous ioengines.
        "slat_ns": { "min": 0, "max": 0, "mean": 0.0, "stddev": 0.0, "N": 0 },
        "clat_ns": latencies(tally),
        "lat_ns": latencies(tally),
        "bw_min": bytes.min as u64 / 1024,
        "bw_max": (bytes.max / 1024.0).ceil() as u64,
        "bw_agg": 100.0 * bandwidth as f64 / of_group.max(1) as f64,
        "bw_mean": bytes.mean / 1024.0,
        "bw_dev": bytes.deviation() / 1024.0,
        "bw_samples": bytes.count,
        "iops_min": ios.min as u64,
        "iops_max": ios.max.ceil() as u64,
        "iops_mean": ios.mean,
        "iops_stddev": ios.deviation(),
        "iops_samples": ios.count,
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
