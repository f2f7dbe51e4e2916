//! Counts how often each fault and each branch was reached.

use std::collections::BTreeMap;
use std::fmt;

use crate::contents::{Change, Partition};
use crate::faults::{EVERY_FAULT, Kind};

macro_rules! events {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { Fault(Kind), $($name,)* }

        const NAMED: &[Event] = &[$(Event::$name,)*];
    };
}

events! {
    PowerCut,
    Kill,
    CrashDuringRecovery,
    BitRot,
    SuperblockCopyDestroyed,
    Stored,
    NotStored,
    Unknown,
    UnknownFoundStored,
    UnknownFoundMissing,
    WriterStopped,
    Full,
    CannotGrow,
    BusyForWal,
    BusyForMemory,
    BusyForSpace,
    BusyForRetainedCapacity,
    Checkpoint,
    CheckpointFailed,
    Packed,
    Compacted,
    Compressed,
    Encrypted,
    InSlice,
    OtherSliceFailed,
    OfFormat1,
    Upgraded,
    RefusedByFormat1,
    FileShrank,
    WalGrew,
    WalShrank,
    CreatedAtOffset,
    ConditionMet,
    WrongOffset,
    DatedAppend,
    DateRaised,
    ReservationCommitted,
    ReservationRefused,
    Purged,
    PositionSet,
    PositionOutOfRange,
    HoldSet,
    HoldRefused,
    MarkMovedBack,
    ExpiredByAge,
    ExpiredBySize,
    ExpiredUpToHold,
    RetentionCaughtUp,
    Installed,
    InstallDiscarded,
    InstallNotStored,
    InstallLeftStaged,
    InstallFoundStored,
    InstallFoundMissing,
    BackupRestored,
    ChainRestored,
    ScrubbedClean,
    RecordRead,
    ReadInFlight,
    ReadInFlightTruncated,
    ReadOnFromEnd,
    ReadAcrossCheckpoint,
    FoundByTime,
    NothingSince,
    ReadTrimmed,
    ReadTruncated,
    ReadFailed,
    ReadFoundDamage,
    ReadBeside,
    ReadBesideAfterRestart,
    ReadBesideOvertaken,
    ReadBesideCaughtUp,
    OpenClean,
    OpenReadOnly,
    OpenWaitedForLateWrite,
    OpenReplayed,
    OpenCutTornGroup,
    OpenCutMissingBody,
    OpenKeptUnconfirmedGroup,
    OpenCopiedBody,
    OpenHandedOver,
    OpenRepairedSuperblock,
    OpenRepairedCatalog,
    OpenRefusedCorruptWal,
}

#[derive(Default)]
pub struct Tally(BTreeMap<Event, u64>);

impl Tally {
    pub fn add(&mut self, event: Event, count: u64) {
        *self.0.entry(event).or_default() += count;
    }

    pub fn count(&mut self, event: Event) {
        self.add(event, 1);
    }

    pub fn count_those(&mut self, events: impl IntoIterator<Item = (Event, bool)>) {
        events.into_iter().filter(|(_, reached)| *reached).for_each(|(event, _)| self.count(event));
    }

    /// Counts what a stored change does to a partition.
    pub fn count_change(&mut self, change: &Change, old: Option<&Partition>) {
        let Some(old) = old else {
            return self.add(Event::CreatedAtOffset, matches!(change, Change::Create(1..)).into());
        };
        let (entries, end) = (&old.entries, old.offsets().end);
        match *change {
            Change::Append(ref append) if append.dated => self.count_those([
                (Event::DatedAppend, true),
                (Event::DateRaised, append.time < old.time.earliest),
            ]),
            Change::Expect(_) => self.count(Event::ConditionMet),
            Change::Purge => self.count(Event::Purged),
            Change::Expire(before) if before > old.first => self.count_those([
                (Event::ExpiredByAge, entries.retention.max_bytes.is_none()),
                (Event::ExpiredBySize, entries.retention.max_age.is_none()),
                (Event::ExpiredUpToHold, before < end && before == old.floor()),
            ]),
            Change::Truncate(from) if (old.first..end).contains(&from) => {
                let marks = entries.positions.values().chain(entries.holds.values());
                self.add(Event::MarkMovedBack, marks.filter(|&&mark| mark > from).count() as u64);
            }
            Change::SetPosition(_, Some(_)) => self.count(Event::PositionSet),
            Change::SetHold(_, Some(_)) => self.count(Event::HoldSet),
            Change::Install(_) => self.count(Event::Installed),
            _ => {}
        }
    }

    fn get(&self, event: Event) -> u64 {
        self.0.get(&event).copied().unwrap_or(0)
    }

    pub fn crashes(&self) -> u64 {
        self.get(Event::PowerCut) + self.get(Event::Kill)
    }

    fn events() -> impl Iterator<Item = Event> {
        EVERY_FAULT.map(Event::Fault).into_iter().chain(NAMED.iter().copied())
    }

    pub fn never_reached(&self) -> Vec<String> {
        Self::events()
            .filter(|&event| self.get(event) == 0)
            .map(|event| format!("{event:?}"))
            .collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::events()
            .try_for_each(|event| writeln!(formatter, "{:>12} {event:?}", self.get(event)))
    }
}
