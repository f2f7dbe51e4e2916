//! Reads from a store.

use std::task::Poll;
use std::time::Duration;

use barelog::{Error, Partition};

use super::Read;
use super::print::Printer;
use crate::target::Access;

impl Read {
    pub(super) fn run_locally(&self, printer: &mut Printer) -> anyhow::Result<()> {
        let blame = |error| self.target.blame(error);
        let store = self.target.open(Access::ReadOnly)?;
        let partition = store.existing_partition(&self.partition).map_err(blame)?;
        loop {
            let Err(error) = self.print(&partition, printer) else { return Ok(()) };
            match error.downcast()? {
                // The process that writes the store got there first, and nothing is printed yet.
                Error::Trimmed { .. } if printer.count == 0 && self.from.is_none() => {}
                Error::Truncated if printer.count == 0 => {}
                error => return Err(blame(error)),
            }
        }
    }

    fn print(&self, partition: &Partition, printer: &mut Printer) -> anyhow::Result<()> {
        if let Some(time) = self.since.filter(|_| self.waits_for_since()) {
            partition.read_since(time).follow_through_restarts().next().transpose()?;
        }
        let recent = self.since.map(|time| partition.offset_at(time)).transpose()?;
        let records = partition.read(self.select(partition.offsets()?, recent));
        let mut records = match (self.reverse, self.follow) {
            (true, _) => records.reverse(),
            (_, true) => records.follow_through_restarts(),
            _ => records,
        };
        loop {
            let next = match self.follow.then(|| records.next_timeout(Duration::ZERO)) {
                Some(Poll::Ready(next)) => next,
                Some(Poll::Pending) => printer.flush().map(|()| records.next())?,
                None => records.next(),
            };
            let Some(record) = next.transpose()? else { return Ok(()) };
            printer.print(record.offset(), record.timestamp(), &record)?;
        }
    }
}
