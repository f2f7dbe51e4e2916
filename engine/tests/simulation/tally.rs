//! Counts how often each fault and each branch was reached.

use std::collections::BTreeMap;
use std::fmt;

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
    BusyForWal,
    BusyForMemory,
    BusyForSpace,
    BusyForRetainedCapacity,
    Checkpoint,
    CheckpointFailed,
    RecordRead,
    ReadTrimmed,
    ReadTruncated,
    ReadFailed,
    ReadFoundDamage,
    OpenClean,
    OpenReadOnly,
    OpenWaitedForLateWrite,
    OpenReplayed,
    OpenCutTornGroup,
    OpenCutMissingBody,
    OpenKeptUnconfirmedGroup,
    OpenCopiedBody,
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
