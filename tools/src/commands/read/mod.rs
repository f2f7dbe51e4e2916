//! `barelog read`

mod local;
mod print;
mod remote;

use std::ops::Range;
use std::time::SystemTime;

use self::print::{Format, Printer};
use crate::remote::ServerOptions;
use crate::target::Target;
use crate::values;

/// Print a partition's records
///
/// It stops at the first damage, and writes nothing to the store, which may be in use.
#[derive(clap::Args)]
pub(crate) struct Read {
    #[command(flatten)]
    target: Target,
    /// The partition's name
    #[arg(value_parser = values::partition_name)]
    partition: String,
    /// The first offset to print [default: the first that is kept, or with --reverse the last]
    #[arg(long, value_name = "OFFSET")]
    from: Option<u64>,
    /// Leave out older records: 2026-12-25T14:30:00Z, 2026-12-25 (in UTC), or 10m for ten minutes ago
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    since: Option<SystemTime>,
    /// Leave out all but the last N records
    #[arg(long, value_name = "N", conflicts_with = "from")]
    last: Option<u64>,
    /// Print from the newest record to the oldest
    #[arg(long, conflicts_with = "follow")]
    reverse: bool,
    /// At the end, wait for more records, also while the writing process restarts
    #[arg(long, short)]
    follow: bool,
    /// The most records to print
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// How to print each record
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: ServerOptions,
}

impl Read {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let remote = self.server.connect(&self.target)?;
        let mut printer = Printer::new(self.format);
        let read = match remote {
            Some(remote) => self.run_remotely(&remote, &mut printer),
            None => self.run_locally(&mut printer),
        };
        printer.flush().and(read)
    }

    /// Until a record is new enough, a follower cannot know at which offset it begins.
    fn waits_for_since(&self) -> bool {
        self.follow && self.count != Some(0)
    }

    /// The offsets to print, of a partition that has `kept`, and whose first record from `--since`
    /// on is `recent`. Without `--follow` they end where it does now, so that a busy writer does
    /// not keep the command going.
    fn select(&self, kept: Range<u64>, recent: Option<u64>) -> Range<u64> {
        let count = self.count.unwrap_or(u64::MAX);
        let last = self.last.map(|last| kept.end.saturating_sub(last));
        let lowest = recent.max(last).unwrap_or(0);
        if self.reverse {
            let end = self.from.map_or(kept.end, |from| from.saturating_add(1).min(kept.end));
            // An offset that was asked for is refused if it is trimmed, and not passed over.
            let first = self.from.map_or(kept.start, |from| from.min(kept.start));
            return first.max(lowest).max(end.saturating_sub(count)).min(end)..end;
        }
        let start = self.from.unwrap_or(kept.start).max(lowest);
        let end = if self.follow { u64::MAX } else { kept.end.max(start) };
        start..end.min(start.saturating_add(count))
    }
}
