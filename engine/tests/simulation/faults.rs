//! Decides which transfers go wrong.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use barelog_nvme::sim::{Disk, Fault, Request};
use barelog_nvme::{Action, Address};
use fastrand::Rng;

pub const TIMEOUT: Duration = Duration::from_secs(30);
/// The superblocks lie before this.
pub const WAL_START: u64 = 128 << 10;
pub const BLOCK: u64 = 4096;
pub const MIB: u64 = 1 << 20;

macro_rules! kinds {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind { $($name,)* }

        pub const EVERY_FAULT: [Kind; [$(Kind::$name,)*].len()] = [$(Kind::$name,)*];
    };
}

kinds! {
    FailBefore,
    FailAfter,
    Tear,
    DropCache,
    ForgetCache,
    Slow,
    CompleteLate,
    LandAfterDeadline,
    Reset,
    CutPower,
    Kill,
    Lose,
    Misdirect,
}

impl Kind {
    /// Whether the device reports success for it. Then data may be lost, as long as that is said.
    pub fn is_silent(self) -> bool {
        matches!(self, Self::Lose | Self::Misdirect)
    }

    fn suits(self, action: Action) -> bool {
        match self {
            Self::Tear | Self::Lose | Self::Misdirect => action.is_write(),
            Self::DropCache | Self::ForgetCache => {
                matches!(action, Action::Flush | Action::DurableWrite)
            }
            _ => true,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Plan {
    None,
    /// The first transfer from this one on that the fault suits.
    Once {
        index: u64,
        fault: Kind,
    },
    /// One transfer in `one_in`, and superblock writes more often, since they are few.
    Random {
        kinds: Vec<Kind>,
        one_in: u32,
        superblocks_one_in: u32,
    },
    /// One in `one_in` of the transfers that do this. A store outlives such errors of plain writes,
    /// of reads and of growth, so these runs get far into what follows them.
    Only {
        action: Action,
        one_in: u32,
    },
}

impl Plan {
    pub fn is_once(&self) -> bool {
        matches!(self, Self::Once { .. })
    }

    pub fn is_silent(&self) -> bool {
        matches!(self, Self::Once { fault, .. } if fault.is_silent())
    }
}

pub struct Injector {
    plan: Plan,
    random: Rng,
    /// Where the store begins.
    start: u64,
    /// How far a misdirected write may go.
    pub disk_size: u64,
    pub armed: bool,
    pub transfers: u64,
    /// The faults since these were last taken.
    pub fired: Vec<Kind>,
}

impl Injector {
    pub fn attach(disk: &Disk, start: u64, plan: Plan, random: Rng) -> Arc<Mutex<Self>> {
        let injector = Self {
            plan,
            random,
            start,
            disk_size: disk.size(),
            armed: true,
            transfers: 0,
            fired: Vec::new(),
        };
        let injector = Arc::new(Mutex::new(injector));
        let for_disk = Arc::clone(&injector);
        disk.inject(move |request| for_disk.lock().unwrap().choose(request));
        injector
    }

    fn choose(&mut self, request: &Request) -> Option<Fault> {
        self.transfers += 1;
        let kind = match &self.plan {
            _ if !self.armed => return None,
            &Plan::Once { index, fault } if request.index >= index => fault,
            Plan::Random { kinds, one_in, superblocks_one_in } => {
                let superblock = request.action == Action::DurableWrite
                    && request.extent.start.0 < self.start + WAL_START;
                let one_in = if superblock { superblocks_one_in } else { one_in };
                (self.random.u32(..one_in) == 0).then(|| kinds[self.random.usize(..kinds.len())])?
            }
            &Plan::Only { action, one_in }
                if request.action == action && self.random.u32(..one_in) == 0 =>
            {
                [Kind::FailBefore, Kind::FailAfter, Kind::Tear, Kind::Slow][self.random.usize(..4)]
            }
            Plan::None | Plan::Once { .. } | Plan::Only { .. } => return None,
        };
        let fault = kind.suits(request.action).then(|| self.fault(kind, request))??;
        if self.plan.is_once() {
            self.plan = Plan::None;
        }
        self.fired.push(kind);
        Some(fault)
    }

    fn fault(&mut self, kind: Kind, request: &Request) -> Option<Fault> {
        let a_while = Duration::from_micros(1 << self.random.u32(5..22));
        Some(match kind {
            Kind::FailBefore => Fault::FailBefore,
            Kind::FailAfter => Fault::FailAfter,
            Kind::Tear => Fault::Tear,
            Kind::DropCache => Fault::DropCache,
            Kind::ForgetCache => Fault::ForgetCache,
            Kind::Slow => Fault::Stall(a_while),
            Kind::CompleteLate => Fault::CompleteLate(a_while),
            Kind::LandAfterDeadline => Fault::Stall(2 * TIMEOUT + a_while),
            Kind::Reset => Fault::Reset,
            Kind::CutPower => Fault::CutPower,
            Kind::Kill => Fault::Kill,
            Kind::Lose => Fault::Lose,
            Kind::Misdirect => {
                // With both superblocks gone there is no store left to say anything.
                let lowest = if request.extent.length > 4096 { WAL_START } else { 0 };
                let highest = self
                    .disk_size
                    .checked_sub(request.extent.length)
                    .filter(|&highest| highest >= lowest)?;
                Fault::Misdirect(Address(self.random.u64(lowest..=highest) / 4096 * 4096))
            }
        })
    }
}
