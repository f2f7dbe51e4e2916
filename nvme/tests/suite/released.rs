//! A program that names every public item of release 0.1, with its type. It must go on compiling.

#![expect(clippy::type_complexity, reason = "the types are spelled as a caller sees them")]

use std::error::Error;
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::ops::{Add, Deref, DerefMut, Range, Sub};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use barelog_nvme::admin::{ControllerInfo, Health, NamespaceInfo, PciFunction};
use barelog_nvme::sim::{Config, Disk, Fault, Request};
use barelog_nvme::*;

type Opened<T> = Result<T, OpenError>;

macro_rules! fields {
    ($owner:ty: $($name:ident: $kind:ty),*) => { $(let _: fn($owner) -> $kind = |it| it.$name;)* };
}

macro_rules! variants {
    ($owner:ty: $($pattern:pat),*) => { $(let _ = |it: $owner| matches!(it, $pattern);)* };
}

macro_rules! traits {
    ($($owner:ty),*: [$($bound:tt)*]) => {{
        const fn has<T: $($bound)*>() {}
        $(has::<$owner>();)*
    }};
}

// Addresses, checksums and clocks.
const _: () = {
    let _: fn(u64) -> Address = Address;
    let _: fn(Address) -> u64 = |Address(byte)| byte;
    let _: fn(Address, u64) -> Extent = |start, length| Extent { start, length };
    let _: Extent = Extent::new(Address(0), 0);
    let _: fn(Address, Address) -> Extent = Extent::between;
    let _: fn(Extent) -> Address = Extent::end;
    let _: fn(Extent, Extent) -> bool = Extent::overlaps;
    let _: fn(Extents) -> smallvec::SmallVec<[Extent; 1]> = |it| it;
    traits!(Address: [Add<u64, Output = Address> + Sub<Output = u64>]);
    traits!(Address, Extent: [Copy + Debug + Default + Display + Hash + Ord + Send + Sync]);

    let _: fn(u64) -> Salt = Salt;
    let _: fn(Salt) -> u64 = |Salt(value)| value;
    let _: fn(Salt, Address, u64, &[u8]) -> u32 = Salt::checksum;
    traits!(Salt: [Copy + Debug + Eq + Send + Sync]);

    struct Stopped;
    impl Clock for Stopped {
        fn elapsed(&self) -> Duration {
            Duration::ZERO
        }
        fn since_epoch(&self) -> Duration {
            Duration::ZERO
        }
    }
    let _: &dyn Clock = &Stopped;
    let _: fn(&Stopped) -> Duration = Clock::roughly_elapsed;
    let _: fn(&Stopped) -> SystemTime = Clock::now;
    traits!(Arc<dyn Clock>: [Send + Sync]);
};

// Naming and opening a device.
const _: () = {
    let _: fn(&'static str) -> Opened<Locator> = Locator::parse;
    let _: fn(OsString) -> Opened<Locator> = Locator::parse;
    let _: fn(PathBuf) -> Locator = Locator::Path;
    let _: fn(Locator) -> Option<(Result<String, PathBuf>, u32)> = |it| match it {
        Locator::Vfio { controller, namespace, .. } => Some((Ok(controller), namespace)),
        Locator::VfioUser { socket, namespace, .. } => Some((Err(socket), namespace)),
        _ => None,
    };
    traits!(Locator: [Clone + Debug + Display + Eq + Send + Sync]);

    variants!(IoMode: IoMode::Auto, IoMode::Uring, IoMode::Sync);
    fields!(DeviceOptions: io: IoMode, read_only: bool, depth: usize, timeout: Duration);
    fields!(DeviceOptions: punch_holes: bool);
    traits!(IoMode, Priority, Counters: [Copy + Debug + Default + Eq + Send + Sync]);
    traits!(DeviceOptions, Config: [Clone + Debug + Default + Send + Sync]);

    let _: fn(&Locator, &DeviceOptions) -> Opened<Queue> = open;
    let _: fn(u64, &DeviceOptions) -> Opened<Queue> = null::open;
    let _: fn(&Path, &DeviceOptions) -> Opened<(Queue, NewFile)> = create_file;
    let _: fn(&Path, &DeviceOptions) -> Opened<(Queue, NewFile)> = NewFile::beside;
    let _: [fn(NewFile) -> Opened<()>; 2] = [NewFile::link, NewFile::replace];
    traits!(NewFile: [Debug + Send + Sync + UnwindSafe + RefUnwindSafe]);

    use BackendKind::{Null, Sim, Uring, Vfio, VfioUser};
    variants!(BackendKind: Vfio, VfioUser, Uring, BackendKind::Sync, Sim, Null);
    fields!(Geometry: size: u64, trailing_data: bool, sector_size: u32, write_unit: u32);
    fields!(Geometry: max_transfer: u32, max_write_zeroes: u32, max_deallocate: u32, depth: usize);
    fields!(Geometry: volatile_cache: bool, native_fua: bool, growable: bool);
    let _: fn(&Geometry, Action) -> bool = Geometry::supports;
    traits!(BackendKind, Geometry: [Copy + Debug + Eq + Send + Sync]);
    traits!(BackendKind: [Display]);
};

// The queue.
const _: () = {
    let _: fn(&Queue) -> Opened<Queue> = Queue::add_queue;
    let _: fn(&Queue) -> BackendKind = Queue::backend;
    let _: fn(&Queue) -> &Geometry = Queue::geometry;
    let _: fn(&Queue) -> &[String] = Queue::notes;
    let _: fn(&Queue) -> Arc<dyn Clock> = Queue::clock;
    let _: fn(&Queue) -> Counters = Queue::counters;
    let _: fn(&Queue) -> Option<Duration> = Queue::oldest_transfer;
    let _: fn(&Queue, usize) -> Pool = Queue::pool;
    let _: fn(&Queue) -> &Wakeup = Queue::wakeup;
    let _: fn(&mut Queue, Command) -> Ticket = Queue::submit;
    let _: fn(&mut Queue, Option<u64>) = Queue::limit_reads;
    let _: [fn(&mut Queue); 3] = [Queue::poll, Queue::discard_completions, Queue::check_deadlines];
    let _: fn(&mut Queue, Duration) = Queue::wait;
    let _: fn(&mut Queue) -> Option<Completion> = Queue::next_completion;
    let _: [fn(&Queue) -> bool; 4] =
        [Queue::is_busy, Queue::has_staged, Queue::needs_turn, Queue::has_blocking_calls];
    let _: fn(&mut Queue, Priority) -> Barrier = Queue::barrier;
    let _: fn(&mut Queue, Barrier) -> Verdict = Queue::prove;
    let _: fn(&mut Queue, Barrier) = Queue::abandon;
    let _: fn(&mut Queue, Barrier) -> Result<Proof, IoError> = Queue::wait_for_proof;
    let _: fn(&mut Queue, Command) -> Result<Option<Buffer>, IoError> = Queue::run;
    let _: fn(&mut Queue) -> Option<Turn> = Queue::begin_turn;
    let _: fn(&mut Turn, Duration) = Turn::run;
    let _: fn(&mut Queue, Turn) = Queue::end_turn;
    let _: fn(&mut Queue) -> Option<BlockingCall> = Queue::begin_blocking_call;
    let _: fn(&mut BlockingCall) = BlockingCall::run;
    let _: fn(&mut Queue, BlockingCall) = Queue::end_blocking_call;
    let _: fn(&Wakeup) = Wakeup::wake;
    traits!(Queue: [Debug]);
    traits!(Queue, Turn, BlockingCall: [Send + Unpin + 'static]);
    traits!(Wakeup: [Clone + Debug + Send + Sync + UnwindSafe + RefUnwindSafe]);
};

// Commands and their outcomes.
const _: () = {
    let _: [fn(Address, Buffer) -> Command; 2] = [Command::read, Command::write];
    let _: fn(Extents, Buffer) -> Command = Command::read_extents;
    let _: fn(Extents, Frozen) -> Command = Command::write_extents;
    let _: fn() -> Command = Command::flush;
    let _: [fn(Extent) -> Command; 3] = [Command::grow, Command::write_zeroes, Command::deallocate];
    let _: fn(Command) -> Command = Command::durable;
    let _: fn(Command, &Barrier) -> Command = Command::under;
    let _: fn(Command, Priority) -> Command = Command::priority;
    let _: fn(Command, u64) -> Command = Command::tag;
    variants!(Priority: Priority::Urgent, Priority::Foreground, Priority::Normal);
    fields!(Completion: ticket: Ticket, tag: u64, result: Result<(), IoError>);
    fields!(Completion: buffer: Option<Buffer>);
    fields!(Counters: reads: u64, bytes_read: u64, writes: u64, bytes_written: u64, flushes: u64);
    fields!(Counters: durable_writes: u64, bytes_zeroed: u64, bytes_deallocated: u64);
    let _: fn(&Proof) -> &[Extent] = Proof::extents;
    let _: fn(Verdict) -> Result<Result<Proof, Barrier>, IoError> = |it| match it {
        Verdict::Pending(barrier) => Ok(Err(barrier)),
        Verdict::Proven(proof) => Ok(Ok(proof)),
        Verdict::Failed(error) => Err(error),
    };
    traits!(Ticket: [Copy + Debug + Hash + Ord + Send + Sync]);
    traits!(Command, Completion, Barrier, Proof, Verdict: [Debug + Send + Sync]);
};

// Memory.
const _: () = {
    let _: fn(&mut Pool, usize) -> io::Result<Option<Buffer>> = Pool::take;
    let _: fn(&mut Pool, usize) -> io::Result<Buffer> = Pool::take_past_limit;
    let _: fn(&mut Pool, usize) -> Option<Buffer> = Pool::reuse;
    let _: fn(&mut Pool) = Pool::supply_ahead;
    let _: fn(&Pool) -> bool = Pool::is_short;
    let _: fn(&Pool) -> Option<Supply> = Pool::order_ahead;
    let _: fn(&mut Supply) = Supply::run;
    let _: fn(&mut Pool, Supply) = Pool::receive;
    let _: [fn(&Pool) -> usize; 2] = [Pool::largest, Pool::mapped];
    let _: fn(&mut Buffer, usize) = Buffer::truncate;
    let _: fn(Buffer) -> Frozen = Buffer::freeze;
    let _: fn(&Frozen, Range<usize>) -> Frozen = Frozen::slice;
    let _: fn(&[u8]) = prefetch;
    traits!(Buffer: [DerefMut<Target = [u8]>]);
    traits!(Frozen: [Clone + Deref<Target = [u8]>]);
    traits!(Pool, Buffer, Frozen: [Debug]);
    traits!(Pool, Supply, Buffer, Frozen: [Send + Sync + 'static]);
};

// Errors.
const _: () = {
    use Action::{Deallocate, DurableWrite, Flush, Grow, Read, Write, WriteZeroes};
    variants!(Action: Read, Write, DurableWrite, Flush, Grow, WriteZeroes, Deallocate);
    let _: fn(Action) -> bool = Action::is_write;
    traits!(Action: [Copy + Debug + Display + Eq + Hash + Send + Sync]);

    let _: fn(i32) -> Status = Status::Os;
    let _: fn(NvmeStatus) -> Status = Status::Nvme;
    let _: fn(&'static str) -> Status = Status::Invalid;
    variants!(Status: Status::TimedOut, Status::Reset, Status::Removed, Status::Voided);
    variants!(Status: Status::OutOfRange);
    let _: [fn(Status) -> bool; 2] = [Status::is_out_of_space, Status::is_device_wide];
    let _: [fn(NvmeStatus) -> u8; 2] = [NvmeStatus::code_type, NvmeStatus::code];
    let _: fn(NvmeStatus) -> bool = NvmeStatus::do_not_retry;
    fields!(IoError: action: Action, extent: Extent, status: Status);
    traits!(Status, NvmeStatus, IoError: [Copy + Debug + Display + Eq + UnwindSafe]);

    let _: [fn(PathBuf) -> OpenError; 3] =
        [OpenError::NotFound, OpenError::Exists, OpenError::Locked];
    let _: fn(OpenError) = |it| match it {
        OpenError::BadLocator { text, reason, .. } => drop::<(String, &str)>((text, reason)),
        OpenError::Unsupported { cause, remedy, .. } => drop::<[String; 2]>([cause, remedy]),
        OpenError::System { action, error, .. } => drop::<(String, io::Error)>((action, error)),
        _ => {}
    };
    traits!(Status, IoError, OpenError: [Error + Send + Sync + 'static]);
};

// The simulated disk.
const _: () = {
    fields!(Config: seed: u64, size: u64, grows_to: Option<u64>, sector_size: u32);
    fields!(Config: max_transfer: u32, volatile_cache: bool, native_fua: bool, reorders: bool);
    fields!(Config: blocking_calls: bool);
    let _: fn(Config) -> Disk = Disk::new;
    let _: fn(&Disk) -> Opened<Queue> = Disk::open;
    let _: [fn(&Disk, &DeviceOptions) -> Opened<Queue>; 2] = [Disk::open_with, Disk::add_queue];
    let _: fn(&Disk, Box<dyn FnMut(&Request) -> Option<Fault> + Send>) = Disk::inject;
    let _: [fn(&Disk); 3] = [Disk::heal, Disk::cut_power, Disk::kill];
    let _: fn(&Disk) -> bool = Disk::is_connected;
    let _: fn(&Disk, Duration) = Disk::advance;
    let _: fn(&Disk, u64) = Disk::set_growth_limit;
    let _: fn(&Disk) -> u64 = Disk::size;
    let _: fn(&Disk, Extent) -> Vec<u8> = Disk::peek;
    let _: fn(&Disk, Address, &[u8]) = Disk::poke;
    traits!(Disk: [Clone + Debug + Send + Sync + UnwindSafe + RefUnwindSafe]);

    fields!(Request<'static>: index: u64, action: Action, extent: Extent, data: &'static [u8]);
    variants!(Fault: Fault::FailBefore, Fault::FailAfter, Fault::Tear, Fault::Lose, Fault::Reset);
    variants!(Fault: Fault::DropCache, Fault::ForgetCache, Fault::CutPower, Fault::Kill);
    let _: fn(Address) -> Fault = Fault::Misdirect;
    let _: [fn(Duration) -> Fault; 2] = [Fault::Stall, Fault::CompleteLate];
    traits!(Request<'static>, Fault: [Copy + Debug + Send + Sync]);
    traits!(Fault: [Eq]);
};

// Questions about controllers.
const _: () = {
    let _: fn(&Locator) -> Opened<(ControllerInfo, Vec<NamespaceInfo>)> = admin::identify;
    let _: fn(&Locator) -> Opened<Health> = admin::health;

    fields!(ControllerInfo: vendor: u16, model: String, serial: String, firmware: String);
    fields!(ControllerInfo: version: (u16, u8, u8), max_transfer: Option<u64>, page_size: usize);
    fields!(ControllerInfo: queue_entries: u32, queue_pairs: u16, volatile_cache: bool);
    fields!(ControllerInfo: write_zeroes: bool, deallocate: bool, shadow_doorbells: bool);
    fields!(ControllerInfo: shutdown_time: Duration);
    fields!(NamespaceInfo: id: u32, blocks: u64, block_size: u32, metadata_size: u16);
    fields!(NamespaceInfo: write_granularity: u32, write_protected: bool, command_set: u8);
    fields!(Health: critical_warning: u8, temperature: u16, available_spare: u8);
    fields!(Health: spare_threshold: u8, percentage_used: u8, bytes_read: u128, reads: u128);
    fields!(Health: bytes_written: u128, writes: u128, power_cycles: u128, power_on_hours: u128);
    fields!(Health: unsafe_shutdowns: u128, media_errors: u128, logged_errors: u128);
    let _: fn(&Health) -> Box<dyn Iterator<Item = &'static str>> = |it| Box::new(it.warnings());

    let _: &str = PciFunction::VFIO_DRIVER;
    let _: fn() -> Vec<PciFunction> = PciFunction::controllers;
    let _: fn(&str) -> Opened<PciFunction> = PciFunction::find;
    let _: fn(&PciFunction) -> PathBuf = PciFunction::folder;
    let _: fn(&PciFunction) -> Opened<u32> = PciFunction::isolated_group;
    let _: fn(&PciFunction) -> Opened<()> = PciFunction::require_vfio;
    fields!(PciFunction: address: String, vendor: u16, device: u16, driver: Option<String>);
    fields!(PciFunction: group: Option<u32>);
    traits!(ControllerInfo, PciFunction: [Clone + Debug + Eq + Send + Sync]);
    traits!(NamespaceInfo, Health: [Copy + Debug + Eq + Send + Sync]);
};
