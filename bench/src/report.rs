//! Prints a run as fio would: all threads are one job, and a record is one I/O.

use serde_json::{Map, Value, json};

use crate::engines::Outcome;
use crate::job::{Job, spelling};
use crate::measure::Measurement;
use crate::units::{bytes, count, nanoseconds};

/// fio's default list.
const PERCENTILES: [f64; 17] =
    [1., 5., 10., 20., 30., 40., 50., 60., 70., 80., 90., 95., 99., 99.5, 99.9, 99.95, 99.99];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Normal,
    Json,
}

impl Format {
    pub(crate) fn render(self, job: &Job, outcome: &Outcome) -> String {
        let totals = Totals::new(job, &outcome.measurement);
        match self {
            Self::Normal => text(job, outcome, &totals),
            Self::Json => format!("{:#}\n", json(job, outcome, &totals)),
        }
    }
}

struct Totals {
    ios: u64,
    bytes: u64,
    milliseconds: u64,
    iops: f64,
    bandwidth: f64,
    /// In percent of one core.
    user_cpu: f64,
    system_cpu: f64,
    cpu_nanoseconds_per_io: f64,
}

impl Totals {
    fn new(job: &Job, Measurement { elapsed, cpu, latencies }: &Measurement) -> Self {
        let (ios, seconds) = (latencies.0.len(), elapsed.as_secs_f64());
        Self {
            ios,
            bytes: ios * job.bs,
            milliseconds: elapsed.as_millis() as u64,
            iops: ios as f64 / seconds,
            bandwidth: (ios * job.bs) as f64 / seconds,
            user_cpu: 100.0 * cpu.user.as_secs_f64() / seconds,
            system_cpu: 100.0 * cpu.system.as_secs_f64() / seconds,
            cpu_nanoseconds_per_io: (cpu.user + cpu.system).as_nanos() as f64 / ios as f64,
        }
    }
}

fn options(job: &Job) -> [(&'static str, String); 8] {
    [
        ("engine", spelling(&job.engine)),
        ("rw", spelling(&job.rw)),
        ("bs", job.bs.to_string()),
        ("numjobs", job.numjobs.to_string()),
        ("iodepth", job.iodepth.to_string()),
        ("batch", job.batch.to_string()),
        ("partitions", job.partitions.to_string()),
        ("size", job.size().to_string()),
    ]
}

fn json(job: &Job, Outcome { measurement, device }: &Outcome, totals: &Totals) -> Value {
    let latencies = &measurement.latencies.0;
    let percentile = |at| (format!("{at:.6}"), latencies.value_at_percentile(at).into());
    let mut report = json!({
        "jobname": spelling(&job.rw),
        "error": 0,
        "job options": Map::from_iter(options(job).map(|(name, value)| (name.into(), value.into()))),
        job.rw.direction(): {
            "io_bytes": totals.bytes,
            "io_kbytes": totals.bytes / 1024,
            "bw_bytes": totals.bandwidth as u64,
            "bw": totals.bandwidth as u64 / 1024,
            "iops": totals.iops,
            "runtime": totals.milliseconds,
            "total_ios": totals.ios,
            "clat_ns": {
                "min": latencies.min(),
                "max": latencies.max(),
                "mean": latencies.mean(),
                "stddev": latencies.stdev(),
                "N": latencies.len(),
                "percentile": Map::from_iter(PERCENTILES.map(percentile)),
            },
        },
        "job_runtime": totals.milliseconds,
        "usr_cpu": totals.user_cpu,
        "sys_cpu": totals.system_cpu,
        "ctx": measurement.cpu.context_switches,
        "cpu_ns_per_io": totals.cpu_nanoseconds_per_io,
        "allocations_per_io": measurement.cpu.allocations as f64 / totals.ios as f64,
    });
    if let Some(device) = device {
        report["device"] = json!({
            "backend": device.backend.to_string(),
            "bytes_written": device.bytes_written,
            "bytes_per_user_byte": device.bytes_written as f64 / totals.bytes as f64,
            "barriers": device.barriers,
            "groups": device.groups,
            "checkpoints": device.checkpoints,
        });
    }
    json!({ "barelog-bench version": env!("CARGO_PKG_VERSION"), "jobs": [report] })
}

fn text(job: &Job, Outcome { measurement, device }: &Outcome, totals: &Totals) -> String {
    let latencies = &measurement.latencies.0;
    let options = options(job).map(|(name, value)| format!("{name}={value}"));
    let mut lines = vec![
        format!("{}: {}", spelling(&job.rw), options.join(", ")),
        format!(
            "  {}: IOPS={}, BW={}/s ({}B/s)({}/{}msec), records={}",
            job.rw.direction(),
            count(totals.iops),
            bytes(totals.bandwidth),
            count(totals.bandwidth),
            bytes(totals.bytes as f64),
            totals.milliseconds,
            totals.ios,
        ),
        format!(
            "    clat: min={}, max={}, avg={}, stdev={}",
            nanoseconds(latencies.min() as f64),
            nanoseconds(latencies.max() as f64),
            nanoseconds(latencies.mean()),
            nanoseconds(latencies.stdev()),
        ),
        "    clat percentiles:".into(),
    ];
    let cells = PERCENTILES.map(|at| {
        format!("{at:5.2}th=[{:>6}]", nanoseconds(latencies.value_at_percentile(at) as f64))
    });
    lines.extend(cells.chunks(4).map(|row| format!("     | {}", row.join(", "))));
    lines.push(format!(
        "  cpu: usr={:.2}%, sys={:.2}%, ctx={}, per record={}",
        totals.user_cpu,
        totals.system_cpu,
        measurement.cpu.context_switches,
        nanoseconds(totals.cpu_nanoseconds_per_io),
    ));
    let allocations = measurement.cpu.allocations;
    let each = allocations as f64 / totals.ios as f64;
    lines.push(format!("  allocations: {allocations} ({each:.5} per record)"));
    lines.extend(device.iter().map(|device| {
        format!(
            "  device ({}): written={} ({:.3} per user byte), barriers={}, groups={}, checkpoints={}",
            device.backend,
            bytes(device.bytes_written as f64),
            device.bytes_written as f64 / totals.bytes as f64,
            device.barriers,
            device.groups,
            device.checkpoints,
        )
    }));
    lines.join("\n") + "\n"
}
