//! Cursors that stay open while their partitions change, and what each of their reads may give.

use std::borrow::Cow;
use std::task::Poll;

use barelog::polled::{self, Cursor};
use barelog::{Error, Record};

use crate::contents::{Change, Partition, Payload, Time, system_time, time_of};
use crate::model::{Name, text_of};
use crate::observe::{entries, first_in_flight};
use crate::tally::Event;
use crate::workload::{Act, Life};

#[derive(Clone, Copy, Debug)]
enum Place {
    At(u64),
    Since(Time),
}

pub struct Reader {
    pub name: Name,
    pub partition: polled::Partition,
    cursor: Cursor,
    in_flight: bool,
    place: Place,
    last: Option<Record>,
    /// Records that it may have had at hand when they went, with their offsets if those are known.
    gone: Vec<(Option<u64>, Payload)>,
    truncated: bool,
    pub stale: bool,
    was_at_end: bool,
    /// How many there had been at its last record.
    checkpoints: u64,
}

impl Reader {
    /// Notes a change that is about to be applied to what is durable.
    pub fn before_stored(&mut self, change: &Change, old: &Partition) {
        let drops = match *change {
            Change::Trim(before) | Change::Expire(before) => before > old.first,
            Change::Purge | Change::Truncate(_) => true,
            _ => change.ends_partition(),
        };
        if drops {
            self.gone.extend(old.numbered().map(|(offset, record)| (Some(offset), record.payload)));
        }
        self.truncated |= matches!(change, Change::Truncate(_));
        self.stale |= change.ends_partition();
    }

    pub fn after_admitted(&mut self, change: &Change) {
        match change {
            _ if !self.in_flight => {}
            Change::Append(append) => {
                self.gone.extend(append.payloads.iter().map(|&payload| (None, payload)))
            }
            Change::Truncate(_) => self.truncated = true,
            _ => {}
        }
    }

    fn check_record(
        &mut self,
        record: Record,
        view: Option<&Partition>,
        stored: Option<&Partition>,
    ) {
        let offset = record.offset();
        let fresh = match self.place {
            Place::At(next) => {
                assert_eq!(offset, next, "a read skips or repeats");
                !self.truncated && view.is_some_and(|view| offset >= view.first)
            }
            Place::Since(time) => {
                let before = offset.checked_sub(1).and_then(|before| view?.get(before));
                assert!(time_of(record.timestamp()) >= time, "a lookup finds an older record");
                assert!(before.is_none_or(|before| before.time.earliest < time), "a lookup skips");
                view.is_some()
            }
        };
        let held = |partition: Option<&Partition>| {
            partition.and_then(|partition| partition.get(offset)).is_some_and(|own| own.is(&record))
        };
        let went = |&(at, payload): &(Option<u64>, Payload)| {
            at.unwrap_or(offset) == offset && payload.matches(&record)
        };
        let right = held(view) || (!fresh && (held(stored) || self.gone.iter().any(went)));
        assert!(right, "wrong bytes or time: {record:?}");
        (self.place, self.last) = (Place::At(offset + 1), Some(record));
    }

    /// A reader that comes to the end without an error has missed nothing, and been told no lie.
    fn check_end(&self, view: &Partition) {
        let complete = match self.place {
            Place::At(next) => next >= view.offsets().end,
            Place::Since(time) => view.records.back().is_none_or(|last| last.time.earliest < time),
        };
        assert!(complete, "a read ends early, {:?} in {:?}", self.place, view.offsets());
        if let Some(last) = self.last.as_ref().filter(|last| last.offset() >= view.first) {
            let stands = view.get(last.offset()).is_some_and(|own| own.is(last));
            assert!(stands, "{last:?} is gone, and its reader was not told");
        }
    }
}

impl Life<'_, '_> {
    pub fn open_cursor(&mut self, act: Act, name: Name) {
        let Ok(partition) = self.core.existing_partition(&text_of(name)) else { return };
        let world = &mut *self.world;
        let nothing = Partition::default();
        let stored = world.model.stored[usize::from(name)].as_ref().unwrap_or(&nothing);
        let offsets = stored.offsets();
        assert_eq!(
            (self.core.offsets(partition).unwrap(), &entries(&self.core, partition).unwrap()),
            (offsets.clone(), &stored.entries),
            "readers and tokens disagree on what is durable"
        );
        let in_flight =
            act == Act::OpenInFlight || (act == Act::OpenSince && world.random.u8(..4) == 0);
        let end = if in_flight { self.core.next_offset(partition).unwrap() } else { offsets.end };
        let lowest = if in_flight && world.random.bool() { offsets.end } else { offsets.start };
        let next = world.random.u64(lowest.min(end)..=end);
        let (place, cursor) = if act == Act::OpenSince {
            let near = stored.get(next).map_or(world.model.now, |record| record.time.earliest);
            let time = near + world.random.u64(..3) - 1;
            (Place::Since(time), Cursor::since(partition, system_time(time)))
        } else {
            (Place::At(next), Cursor::new(partition, next..))
        };
        let mut reader = Reader {
            name,
            partition,
            cursor: if in_flight { cursor.in_flight() } else { cursor },
            in_flight,
            place,
            last: None,
            gone: Vec::new(),
            truncated: false,
            stale: false,
            was_at_end: false,
            checkpoints: self.core.metrics().checkpoints,
        };
        world.trace(format_args!("{name} at {place:?}, in flight: {in_flight}"));
        world.model.pending(name).for_each(|change| reader.after_admitted(change));
        // Those truncations are behind it.
        reader.truncated = false;
        // A new reader takes the place of any, so that some live long.
        if self.readers.len() == 5 {
            self.readers.swap_remove(world.random.usize(..5));
        }
        if !world.random.bool() || self.read_on(&mut reader) {
            self.readers.push(reader);
        }
    }

    pub fn read(&mut self) {
        if !self.readers.is_empty() {
            let mut reader =
                self.readers.swap_remove(self.world.random.usize(..self.readers.len()));
            if self.read_on(&mut reader) {
                self.readers.push(reader);
            }
        }
    }

    /// Has the readers in flight keep up, as a leader's do that sends its log to others.
    pub fn follow(&mut self) {
        let mut readers = std::mem::take(&mut self.readers);
        readers.retain_mut(|reader| !reader.in_flight || self.read_on(reader));
        self.readers = readers;
    }

    /// Reads a few records, and returns false after an error.
    fn read_on(&mut self, reader: &mut Reader) -> bool {
        let (faulted, world) = (self.world.has_faulted(), &mut *self.world);
        let (model, name) = (&world.model, reader.name);
        let stored = model.stored[usize::from(name)].as_ref().filter(|_| !reader.stale);
        // The model hears of a refusal some time after the head has moved back.
        let unsure = (faulted && model.pending(name).next().is_some())
            || model.pending(name).any(Change::ends_partition);
        let view = match reader.in_flight {
            false => stored.map(Cow::Borrowed),
            true if unsure || reader.stale => None,
            true => model.head(name).map(|mut head| {
                if world.retained.contains(&name) {
                    head.trim(first_in_flight(&mut self.core, reader.partition));
                }
                Cow::Owned(head)
            }),
        };
        let view = view.as_deref();
        reader.truncated |= reader.in_flight && faulted;

        let checkpoints = self.core.metrics().checkpoints;
        for _ in 0..world.random.usize(1..30) {
            let seeks = matches!(reader.place, Place::Since(_));
            let error = match self.core.read(&mut reader.cursor) {
                Poll::Pending => break,
                Poll::Ready(None) => {
                    view.inspect(|view| reader.check_end(view));
                    world.tally.add(Event::NothingSince, seeks.into());
                    reader.was_at_end = true;
                    break;
                }
                Poll::Ready(Some(Ok(record))) => {
                    let durable = stored.and_then(|stored| stored.get(record.offset()));
                    let events = [
                        (Event::RecordRead, true),
                        (Event::FoundByTime, seeks),
                        (Event::ReadInFlight, reader.in_flight && durable.is_none()),
                        (Event::ReadOnFromEnd, std::mem::take(&mut reader.was_at_end)),
                        (Event::ReadAcrossCheckpoint, reader.checkpoints < checkpoints),
                    ];
                    world.tally.count_those(events);
                    reader.checkpoints = checkpoints;
                    reader.check_record(record, view, stored);
                    continue;
                }
                Poll::Ready(Some(Err(error))) => error,
            };
            let event = match error {
                Error::Trimmed { offset, first, .. } if !seeks && offset < first => {
                    assert!(view.map_or(reader.in_flight, |view| view.first == first), "{error}");
                    Event::ReadTrimmed
                }
                Error::StaleHandle if reader.stale => Event::ReadTrimmed,
                Error::Truncated if reader.truncated && !seeks => match reader.in_flight {
                    true => Event::ReadInFlightTruncated,
                    false => Event::ReadTruncated,
                },
                Error::Damaged(_) if world.profile.lies() => Event::ReadFoundDamage,
                Error::Unreadable { .. } if faulted => Event::ReadFailed,
                _ => panic!("a read of {name} failed: {error}"),
            };
            world.tally.count(event);
            return false;
        }
        true
    }
}
