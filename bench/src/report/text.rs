//! The report for people.

use super::entry::{Costs, Entry, PERCENTILES, options};
use crate::direction::Direction;
use crate::meter::Tally;
use crate::units::{bytes, count, nanoseconds};

pub(super) fn entry(Entry { job, threads, tallies, costs }: &Entry) -> String {
    let options: Vec<_> =
        options(job).iter().map(|(name, value)| format!("{name}={value}")).collect();
    let (name, group) = (job.name.escape_debug(), job.group);
    let mut lines =
        vec![format!("{name}: (groupid={group}, jobs={threads}): {}", options.join(", "))];
    lines.extend(
        job.description.iter().map(|text| format!("  description: {}", text.escape_debug())),
    );
    for (direction, tally) in Direction::ALL.into_iter().zip(tallies) {
        if tally.ios() > 0 {
            lines.push(rates(direction, tally));
            lines.extend(latencies(tally));
        }
    }
    lines.extend(used(costs));
    lines.join("\n") + "\n"
}

fn rates(direction: Direction, tally: &Tally) -> String {
    if direction == Direction::Sync {
        return format!("  sync: ios={}", tally.ios());
    }
    let bandwidth = tally.per_second(tally.bytes);
    format!(
        "  {}: IOPS={}, BW={}/s ({}B/s)({}/{}msec), ios={}",
        direction.name(),
        count(tally.per_second(tally.ios())),
        bytes(bandwidth),
        count(bandwidth),
        bytes(tally.bytes as f64),
        tally.elapsed.as_millis(),
        tally.ios(),
    )
}

fn latencies(Tally { latencies, .. }: &Tally) -> Vec<String> {
    let summary = format!(
        "    clat: min={}, max={}, avg={}, stdev={}",
        nanoseconds(latencies.min() as f64),
        nanoseconds(latencies.max() as f64),
        nanoseconds(latencies.mean()),
        nanoseconds(latencies.stdev()),
    );
    let cells = PERCENTILES.map(|at| {
        format!("{at:5.2}th=[{:>6}]", nanoseconds(latencies.value_at_percentile(at) as f64))
    });
    let rows = cells.chunks(4).map(|row| format!("     | {}", row.join(", ")));
    [summary, "    clat percentiles:".into()].into_iter().chain(rows).collect()
}

fn used(costs: &Costs) -> Vec<String> {
    let usage = costs.usage;
    let mut lines = vec![
        format!(
            "  cpu: usr={:.2}%, sys={:.2}%, ctx={}, per io={}",
            usage.percent_of_a_core(usage.user),
            usage.percent_of_a_core(usage.system),
            usage.context_switches,
            nanoseconds(costs.cpu_nanoseconds_per_io()),
        ),
        format!(
            "  allocations: {} ({:.5} per io)",
            usage.allocations,
            costs.per_io(usage.allocations)
        ),
    ];
    lines.extend(usage.device.filter(|_| costs.writes > 0).map(|device| {
        format!(
            "  device ({}): written={} ({:.3} per user byte), barriers={}, groups={}, checkpoints={}",
            device.backend,
            bytes(device.bytes_written as f64),
            costs.device_bytes_per_user_byte(),
            device.barriers,
            device.groups,
            device.checkpoints,
        )
    }));
    lines.extend(usage.device.filter(|_| costs.reads > 0).map(|device| {
        format!(
            "  device ({}): read={}, reads={} ({:.3} per record)",
            device.backend,
            bytes(device.bytes_read as f64),
            device.reads,
            costs.per_read(device.reads),
        )
    }));
    lines
}
