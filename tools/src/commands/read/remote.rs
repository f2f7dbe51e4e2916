//! Reads from a server.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::ensure;
use barelog_client::{ConsumerOptions, Fetch, Fetched, Partition, PartitionInfo, Record, Start};

use super::Read;
use super::print::Printer;
use crate::remote::Remote;

/// What one request asks of a server.
const FETCH: u64 = 4 << 20;
/// How long a follower pauses before it asks again, where the server cannot hold its request.
const PAUSE: Duration = Duration::from_millis(200);

struct Reader<'a> {
    remote: &'a Remote,
    partition: &'a Partition,

    /// The highest end that it has seen.
    end: u64,
}

impl Read {
    pub(super) fn run_remotely(
        &self,
        remote: &Remote,
        printer: &mut Printer,
    ) -> anyhow::Result<()> {
        let partition = remote.partition(&self.partition)?;
        let first_since = |time| loop {
            let found = remote.run(partition.fetch(Fetch::since(time).count(1)))?;
            if !found.records.is_empty() || !self.waits_for_since() {
                return anyhow::Ok(found);
            }
            thread::sleep(PAUSE);
        };
        let recent = self.since.map(first_since).transpose()?;
        let recent = recent.map(|found| found.next_offset - found.records.len() as u64);
        let info = remote.run(partition.info())?;
        let offsets = self.select(info.first_offset..info.next_offset, recent);

        let reader = Reader { remote, partition: &partition, end: info.next_offset };
        let printed = match (self.follow, self.reverse) {
            (true, _) => reader.follow(offsets, printer),
            (_, true) => reader.print_backwards(offsets, printer),
            _ => reader.print_forwards(offsets, printer),
        };
        // A trim may have got there first.
        let is_trimmed = |now: PartitionInfo| now.first_offset > info.first_offset;
        let may_repeat = printed.is_err() && printer.count == 0 && self.from.is_none();
        if may_repeat && remote.wait(partition.info()).is_ok_and(is_trimmed) {
            return self.run_remotely(remote, printer);
        }
        printed
    }
}

impl Reader<'_> {
    fn follow(self, mut left: Range<u64>, printer: &mut Printer) -> anyhow::Result<()> {
        let options = ConsumerOptions::default().start(Start::Offset(left.start));
        let mut consumer = self.remote.run(self.partition.consumer(options))?;
        while !left.is_empty() {
            let records = self.remote.run(consumer.next_batch())?;
            print(records.iter().take_while(|record| record.offset < left.end), printer)?;
            left.start = consumer.position();
        }
        Ok(())
    }

    fn print_forwards(mut self, mut left: Range<u64>, printer: &mut Printer) -> anyhow::Result<()> {
        while !left.is_empty() {
            let fetched = self.fetch(left.clone())?;
            print(fetched.records.iter(), printer)?;
            left.start = left.start.max(fetched.next_offset);
        }
        Ok(())
    }

    /// A server only reads forwards. So this asks for the last records that fit in one answer.
    fn print_backwards(
        mut self,
        mut left: Range<u64>,
        printer: &mut Printer,
    ) -> anyhow::Result<()> {
        let mut step: u64 = 16;
        while !left.is_empty() {
            let start = left.end.saturating_sub(step).max(left.start);
            let fetched = self.fetch(start..left.end)?;
            if fetched.next_offset >= left.end {
                print(fetched.records.iter().rev(), printer)?;
                (left.end, step) = (start, 2 * step);
            } else {
                step = fetched.next_offset.saturating_sub(start).max(1);
            }
        }
        Ok(())
    }

    /// The first of these records.
    fn fetch(&mut self, offsets: Range<u64>) -> anyhow::Result<Fetched> {
        let fetch = Fetch::from(offsets.start).count(offsets.end - offsets.start).max_bytes(FETCH);
        let fetched = self.remote.run(self.partition.fetch(fetch))?;
        ensure!(
            fetched.end_offset >= self.end && !fetched.records.is_empty(),
            "partition {:?} was deleted and made again while it was being read",
            self.partition.name()
        );
        self.end = fetched.end_offset;
        Ok(fetched)
    }
}

fn print<'a>(
    mut records: impl Iterator<Item = &'a Record>,
    printer: &mut Printer,
) -> anyhow::Result<()> {
    records.try_for_each(|record| printer.print(record.offset, record.time, &record.data))?;
    printer.flush()
}
