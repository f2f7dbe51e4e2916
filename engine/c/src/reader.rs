//! Reads records one by one.

use std::mem::MaybeUninit;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::task::Poll;
use std::time::SystemTime;

use barelog::{Partition, Record, Records};

use crate::arguments::{Out, barelog_slice, check_flags, microseconds, require, time, timeout};
use crate::boundary::{call, free, guard};
use crate::partition::barelog_partition;
use crate::status::Failure;
use crate::status::barelog_status::{
    self, BARELOG_END, BARELOG_INTERNAL, BARELOG_OK, BARELOG_PENDING,
};

/// As the start of a read: the first record that is kept. As its end: none.
pub const BARELOG_UNBOUNDED: u64 = u64::MAX;

/// In a reader's flags: at the partition's end, wait for more.
pub const BARELOG_READ_FOLLOW: u64 = 1;
/// In a reader's flags: also give records that are not durable yet.
pub const BARELOG_READ_IN_FLIGHT: u64 = 2;
/// In a reader's flags, with no other: give the records from the last to the first.
pub const BARELOG_READ_REVERSE: u64 = 4;
/// In a reader's flags: follow, and on a read-only store also while no process is writing it.
pub const BARELOG_READ_THROUGH_RESTARTS: u64 = 8;

/// A record that was read. Its bytes are the library's, and have no particular alignment.
#[repr(C)]
pub struct barelog_record {
    pub offset: u64,
    /// When it was appended. Within a partition this never decreases.
    pub time_us: u64,
    pub bytes: barelog_slice,
}

impl From<&Record> for barelog_record {
    fn from(record: &Record) -> Self {
        let time = record.timestamp().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { offset: record.offset(), time_us: microseconds(time), bytes: record[..].into() }
    }
}

/// Gives a partition's records in order.
pub struct barelog_reader {
    records: Records,
    /// The one whose bytes the caller has.
    lent: Option<Record>,
}

fn open(
    partition: Option<&barelog_partition>,
    flags: u64,
    new_reader: Option<&mut MaybeUninit<*mut barelog_reader>>,
    read: impl FnOnce(&Partition) -> Records,
) -> barelog_status {
    call(|| {
        let new_reader = Out::new(new_reader, "new_reader")?;
        require!(partition);
        let forwards = BARELOG_READ_FOLLOW | BARELOG_READ_IN_FLIGHT | BARELOG_READ_THROUGH_RESTARTS;
        check_flags(flags, forwards | BARELOG_READ_REVERSE)?;
        let mut records = read(&partition.0);
        if flags & BARELOG_READ_REVERSE != 0 {
            if flags & forwards != 0 {
                return Err(Failure::invalid("BARELOG_READ_REVERSE goes with no other flag"));
            }
            records = records.reverse();
        }
        if flags & BARELOG_READ_THROUGH_RESTARTS != 0 {
            records = records.follow_through_restarts();
        }
        if flags & BARELOG_READ_FOLLOW != 0 {
            records = records.follow();
        }
        if flags & BARELOG_READ_IN_FLIGHT != 0 {
            records = records.in_flight();
        }
        new_reader.give(barelog_reader { records, lent: None })
    })
}

/// A reader of the offsets from `first` up to `end`. Either may be BARELOG_UNBOUNDED. `flags` are
/// any of BARELOG_READ_*.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_reader_open(
    partition: Option<&barelog_partition>,
    first: u64,
    end: u64,
    flags: u64,
    new_reader: Option<&mut MaybeUninit<*mut barelog_reader>>,
) -> barelog_status {
    open(partition, flags, new_reader, |partition| {
        let first = if first == BARELOG_UNBOUNDED { Unbounded } else { Included(first) };
        let end = if end == BARELOG_UNBOUNDED { Unbounded } else { Excluded(end) };
        partition.read((first, end))
    })
}

/// A reader of the records from this time on.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_reader_open_since(
    partition: Option<&barelog_partition>,
    time_us: u64,
    flags: u64,
    new_reader: Option<&mut MaybeUninit<*mut barelog_reader>>,
) -> barelog_status {
    open(partition, flags, new_reader, |partition| partition.read_since(time(time_us)))
}

/// The next record, whose bytes last until the next call on this reader. Gives BARELOG_END if there
/// is no more, and BARELOG_PENDING at the timeout.
///
/// After BARELOG_DAMAGED the reader goes on behind the damage. After any other failure of the
/// store it is at its end.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_reader_next(
    reader: Option<&mut barelog_reader>,
    timeout_us: u64,
    record: Option<&mut MaybeUninit<barelog_record>>,
) -> barelog_status {
    guard(BARELOG_INTERNAL, || {
        require!(reader, record);
        reader.lent = None;
        let next = match timeout(timeout_us) {
            Some(timeout) => reader.records.next_timeout(timeout),
            None => Poll::Ready(reader.records.next()),
        };
        let Poll::Ready(next) = next else { return Ok(BARELOG_PENDING) };
        let Some(next) = next else { return Ok(BARELOG_END) };
        record.write((&*reader.lent.insert(next?)).into());
        Ok(BARELOG_OK)
    })
}

/// Frees the reader, and the bytes of its last record.
#[unsafe(no_mangle)]
pub extern "C" fn barelog_reader_free(reader: Option<Box<barelog_reader>>) {
    free(reader);
}
