//! A program that names every public item of release 0.1, with its type. It must go on compiling.

#![expect(clippy::type_complexity, reason = "the types are spelled as a caller sees them")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::IoSlice;
use std::ops::{ControlFlow, Deref, DerefMut, Range};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use barelog::polled::{self, Core, Cursor, Snapshot};
use barelog::*;

type Name = &'static str;
type Watch = fn(Progress);
type Many = &'static [&'static [u8]];
type Marks = Vec<(String, u64)>;
type Ranges = Vec<(String, Range<u64>)>;
type Next = Option<Result<Record>>;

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

// The store.
const _: () = {
    let _: fn(Name, Options) -> Result<Store> = Store::open;
    let _: fn(PathBuf, Options) -> Result<Store> = Store::create;
    let _: fn(&'static Path, Options) -> Result<Store> = Store::open_or_create;
    let _: fn(&Store, &str) -> Result<Partition> = Store::partition;
    let _: fn(&Store, &str) -> Result<Partition> = Store::existing_partition;
    let _: fn(&Store, &str, u64) -> Result<(Partition, Token)> = Store::create_partition;
    let _: fn(&Store) -> Result<Vec<Partition>> = Store::partitions;
    let _: fn(&Store, &mut Batch) -> Result<Token> = Store::submit;
    let _: fn(&Store, &mut Batch) -> Result<Token> = Store::try_submit;
    let _: fn(&Store, &mut Batch, Duration) -> Result<Token> = Store::submit_timeout;
    let _: fn(&Store) -> Result<BorrowedFd<'_>> = Store::eventfd;
    let _: fn(&Store) -> Result<Token> = Store::checkpoint;
    let _: fn(&Store) -> Result<Info> = Store::info;
    let _: fn(&Store) -> Result<Metrics> = Store::metrics;
    let _: fn(&Store) -> &Recovery = Store::recovery;
    let _: fn(&Store) -> &[String] = Store::notes;
    let _: fn(&Store, Name, Watch) -> Result<BackupInfo> = Store::backup;
    let _: fn(&Store) -> Result<Scrub> = Store::scrub;
    let _: fn(&Store) -> Result<Option<Scrub>> = Store::last_scrub;
    let _: fn(Store) -> Result<()> = Store::close;
    let _: fn(&Store) -> Box<dyn Future<Output = ()> + Send + Unpin> = |it| Box::new(it.room());
    let _: fn(Name, Name, Options, Watch) -> Result<BackupInfo> = restore;
    let _: fn(Name, Options, Watch) -> Result<Verification> = verify;
    let _: fn(Name, Name, Options, Watch) -> Result<Salvage> = salvage;
    let _: fn(Name, Option<u64>, Options) -> Result<Info> = grow;
    let _: fn(Name, Options, fn(Structure) -> ControlFlow<()>) -> Result<()> = dump;
    traits!(Locator, nvme::Queue, String, &'static String, &'static PathBuf: [Into<Device>]);
    traits!(Store, Partition, Options, Batch, Record, Error: [Clone + Debug + Send + Sync]);
};

// Options.
const _: () = {
    let _: fn() -> Options = Options::default;
    let _: fn(Options, IoMode) -> Options = Options::io;
    let _: fn(Options, bool) -> Options = Options::read_only;
    let _: fn(Options, bool) -> Options = Options::overwrite;
    let _: fn(Options, Deallocate) -> Options = Options::deallocate;
    let _: fn(Options, Duration) -> Options = Options::timeout;
    let _: fn(Options, Duration) -> Options = Options::scrub_interval;
    let _: fn(Options, u64) -> Options = Options::max_size;
    let _: fn(Options, u64) -> Options = Options::wal_size;
    let _: fn(Options, u64) -> Options = Options::memory_budget;
    let _: fn(Options, u64) -> Options = Options::retained_capacity;
    let _: fn(Options, u64) -> Options = Options::group_wal_extent;
    let _: fn(Options, u64) -> Options = Options::group_body_work;
    let _: fn(Options, u64) -> Options = Options::body_threshold;
    let _: fn(Options, u64) -> Options = Options::scrub_rate;
    let _: fn(Options, u64) -> Options = Options::seed;
    let _: fn() -> Retention = Retention::default;
    let _: fn(Retention, Duration) -> Retention = Retention::max_age;
    let _: fn(Retention, u64) -> Retention = Retention::max_bytes;
    fields!(Retention: max_age: Option<Duration>, max_bytes: Option<u64>);
    variants!(IoMode: IoMode::Auto, IoMode::Uring, IoMode::Sync);
    variants!(Deallocate: Deallocate::Auto, Deallocate::Always, Deallocate::Never);
};

// Writing.
const _: () = {
    let _: fn(&mut Writer, Option<Duration>) = Writer::set_timeout;
    let _: fn(&mut Writer, &[u8]) -> Result<Token> = Writer::append;
    let _: fn(&mut Writer, &[u8]) -> Result<Token> = Writer::try_append;
    let _: fn(&mut Writer, Many) -> Result<Token> = Writer::append_many;
    let _: fn(&mut Writer, u64, Many) -> Result<Token> = Writer::append_at;
    let _: fn(&mut Writer, &[IoSlice<'_>]) -> Result<Token> = Writer::append_vectored;
    let _: fn(&mut Writer, usize) -> Result<Reservation> = Writer::reserve;
    let _: fn(&mut Writer, &mut Reservation) -> Result<Token> = Writer::commit;
    let _: fn(&mut Writer, u64) -> Result<Token> = Writer::trim;
    let _: fn(&mut Writer) -> Result<Token> = Writer::purge;
    let _: fn(&mut Writer, u64) -> Result<Token> = Writer::truncate;
    let _: fn(&mut Writer) -> Result<Token> = Writer::delete;
    let _: fn(&mut Writer, &[u8], &[u8]) -> Result<Token> = Writer::set_metadata;
    let _: fn(&mut Writer, &[u8]) -> Result<Token> = Writer::remove_metadata;
    let _: fn(&mut Writer, &str, u64) -> Result<Token> = Writer::set_position;
    let _: fn(&mut Writer, &str) -> Result<Token> = Writer::remove_position;
    let _: fn(&mut Writer, &str, u64) -> Result<Token> = Writer::set_hold;
    let _: fn(&mut Writer, &str) -> Result<Token> = Writer::remove_hold;
    let _: fn(&mut Writer, Retention) -> Result<Token> = Writer::set_retention;
    let _: fn(&mut Writer, u64) -> Result<Install> = Writer::install;
    let _: fn(&mut Writer) -> Result<u64> = Writer::resume;
    let _: fn(&mut Install) -> &mut Writer = Install::writer;
    let _: fn(Install) -> Result<(Partition, Token)> = Install::commit;
    let _: fn(&mut Reservation, usize) = Reservation::truncate;
    let _: fn(&Token) -> u64 = Token::offset;
    let _: fn(&Token) -> Range<u64> = Token::offsets;
    let _: fn(&Token) -> Option<Result<()>> = Token::outcome;
    let _: fn(&Token) -> Result<()> = Token::wait;
    let _: fn(&Token, Duration) -> Option<Result<()>> = Token::wait_timeout;
    traits!(Token: [Future<Output = Result<()>> + Unpin + Sync]);
    traits!(Reservation: [DerefMut<Target = [u8]>]);
    traits!(Writer, polled::Writer: [AsRef<polled::Writer>]);
    traits!(Writer, Install, Reservation, Token, Records: [Debug + Send]);
};

// Batches.
const _: () = {
    let _: fn() -> Batch = Batch::new;
    let _: fn(&Batch) -> bool = Batch::is_empty;
    let _: fn(&mut Batch) = Batch::clear;
    let _: fn(&Batch, &'static Writer) -> Option<Range<u64>> = Batch::offsets;
    let _: fn(&mut Batch, SystemTime) -> &mut Batch = Batch::timestamp;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &[u8]) -> &'a mut Batch = Batch::append;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, u64) -> &'a mut Batch = Batch::expect;
    let _: for<'a> fn(&'a mut Batch, &'static Writer) -> &'a mut Batch = Batch::purge;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, u64) -> &'a mut Batch = Batch::trim;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, u64) -> &'a mut Batch = Batch::truncate;
    let _: for<'a> fn(&'a mut Batch, &'static Writer) -> &'a mut Batch = Batch::delete;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &[u8], &[u8]) -> &'a mut Batch =
        Batch::set_metadata;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &[u8]) -> &'a mut Batch =
        Batch::remove_metadata;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &str, u64) -> &'a mut Batch =
        Batch::set_position;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &str) -> &'a mut Batch =
        Batch::remove_position;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &str, u64) -> &'a mut Batch = Batch::set_hold;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, &str) -> &'a mut Batch = Batch::remove_hold;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, Retention) -> &'a mut Batch =
        Batch::set_retention;
};

// Reading.
const _: () = {
    let _: fn(&Partition) -> &str = Partition::name;
    let _: fn(&Partition) -> Writer = Partition::writer;
    let _: fn(&Partition, Range<u64>) -> Records = Partition::read;
    let _: fn(&Partition, SystemTime) -> Records = Partition::read_since;
    let _: fn(&Partition, SystemTime) -> Result<u64> = Partition::offset_at;
    let _: fn(&Partition, u64) -> Result<Option<Record>> = Partition::get;
    let _: fn(&Partition, u64, usize) -> Result<Vec<Record>> = Partition::fetch;
    let _: fn(&Partition) -> Result<Range<u64>> = Partition::offsets;
    let _: fn(&Partition) -> Result<u64> = Partition::next_offset;
    let _: fn(&Partition, &[u8]) -> Result<Option<Vec<u8>>> = Partition::metadata;
    let _: fn(&Partition) -> Result<Vec<(Vec<u8>, Vec<u8>)>> = Partition::all_metadata;
    let _: fn(&Partition, &str) -> Result<Option<u64>> = Partition::position;
    let _: fn(&Partition) -> Result<Marks> = Partition::positions;
    let _: fn(&Partition) -> Result<Marks> = Partition::holds;
    let _: fn(&Partition) -> Result<Retention> = Partition::retention;
    let _: fn(Records) -> Records = Records::follow;
    let _: fn(Records) -> Records = Records::in_flight;
    let _: fn(&mut Records) -> Next = Records::next;
    let _: fn(&mut Records, Duration) -> Poll<Next> = Records::next_timeout;
    let _: fn(&mut Records, &mut Context<'_>) -> Poll<Next> = Records::poll_next;
    let _: fn(&mut Records) -> Box<dyn Future<Output = Next> + Send + '_> =
        |it| Box::new(it.next_async());
    let _: fn(&Record) -> u64 = Record::offset;
    let _: fn(&Record) -> SystemTime = Record::timestamp;
    traits!(Record: [Deref<Target = [u8]> + AsRef<[u8]>]);
};

// The polled core.
const _: () = {
    use polled::{Install, Partition, Token, Writer};
    let _: fn(Name, Options) -> Result<Core> = Core::open;
    let _: fn(Name, Options) -> Result<Core> = Core::create;
    let _: fn(Name, Options) -> Result<Core> = Core::open_or_create;
    let _: fn(Core) -> Result<()> = Core::close;
    let _: fn(&mut Core) = Core::poll;
    let _: fn(&mut Core, Duration) = Core::wait;
    let _: fn(&mut Core, &Token) -> Result<()> = Core::wait_for;
    let _: fn(&Core) -> bool = Core::is_idle;
    let _: fn(&mut Core, &str) -> Result<Partition> = Core::partition;
    let _: fn(&Core, &str) -> Result<Partition> = Core::existing_partition;
    let _: fn(&mut Core, &str, u64) -> Result<(Partition, Token)> = Core::create_partition;
    let _: fn(&mut Core, Partition, u64) -> Result<Install> = Core::begin_install;
    let _: fn(&mut Core, &Install, &Writer) -> Result<Token> = Core::commit_install;
    let _: fn(&mut Core, Install) = Core::discard_install;
    let _: fn(&Core, Partition) -> Result<Writer> = Core::writer;
    let _: fn(&mut Core, &Writer, &[u8]) -> Result<Token> = Core::append;
    let _: fn(&mut Core, &Writer, Many) -> Result<Token> = Core::append_many;
    let _: fn(&mut Core, &Writer, usize) -> Result<Reservation> = Core::reserve;
    let _: fn(&mut Core, &Writer, &mut Reservation) -> Result<Token> = Core::commit;
    let _: fn(&mut Core, &Writer, u64) -> Result<Token> = Core::trim;
    let _: fn(&mut Core, &Writer, u64) -> Result<Token> = Core::truncate;
    let _: fn(&mut Core, &Writer) -> Result<Token> = Core::delete;
    let _: fn(&mut Core, &Writer, &[u8], &[u8]) -> Result<Token> = Core::set_metadata;
    let _: fn(&mut Core, &Writer, &[u8]) -> Result<Token> = Core::remove_metadata;
    let _: fn(&mut Core, &mut Batch) -> Result<Token> = Core::submit;
    let _: fn(&mut Core) -> Result<Token> = Core::checkpoint;
    let _: fn(&mut Core, &mut Cursor) -> Poll<Next> = Core::read;
    let _: fn(&Core, Partition) -> Result<Range<u64>> = Core::offsets;
    let _: fn(&Core, Partition) -> Result<u64> = Core::next_offset;
    let _: fn(&Core, Partition, &str) -> Result<Option<u64>> = Core::position;
    let _: fn(&Core, Partition) -> Result<Marks> = Core::positions;
    let _: fn(&Core, Partition) -> Result<Marks> = Core::holds;
    let _: fn(&Core, Partition) -> Result<Retention> = Core::retention;
    let _: fn(&Core) -> Info = Core::info;
    let _: fn(&Core) -> &Recovery = Core::recovery;
    let _: fn(&Core) -> &[String] = Core::notes;
    let _: fn(&Core) -> Metrics = Core::metrics;
    let _: fn(&mut Core) -> Token = Core::scrub;
    let _: fn(&Core) -> Option<&Scrub> = Core::last_scrub;
    let _: fn(&mut Core) -> Result<Snapshot> = Core::snapshot;
    let _: for<'a> fn(&'a Core, Partition, &[u8]) -> Result<Option<&'a [u8]>> = Core::metadata;
    let _: fn(&Core) -> Vec<(&str, Partition)> = |it| it.partitions().collect();
    let _: fn(&Core, Partition) -> Result<Vec<(&[u8], &[u8])>> =
        |it, of| Ok(it.all_metadata(of)?.collect());
    let _: fn(Snapshot, Name, Watch) -> Result<BackupInfo> = Snapshot::backup;
    let _: fn(&Install) -> Partition = Install::partition;
    let _: fn(Partition, Range<u64>) -> Cursor = Cursor::new;
    let _: fn(Partition, SystemTime) -> Cursor = Cursor::since;
    let _: fn(Cursor) -> Cursor = Cursor::in_flight;
    let _: fn(&Token) -> u64 = Token::offset;
    let _: fn(&Token) -> Range<u64> = Token::offsets;
    let _: fn(&Token) -> Option<Result<()>> = Token::outcome;
    traits!(Partition: [Copy + Eq + Hash]);
    traits!(Writer: [Copy + Eq]);
    traits!(Core, Token, Cursor, Snapshot: [Send]);
};

// Reports.
const _: () = {
    fields!(Info: backend: BackendKind, format_version: u32, store_id: u128, block_size: u32);
    fields!(Info: wal_size: u64, size: u64, max_size: Option<u64>, used: u64, unused: u64);
    fields!(Info: partitions: Vec<PartitionInfo>);
    fields!(PartitionInfo: name: String, first_offset: u64, next_offset: u64, bytes: u64);
    fields!(PartitionInfo: lowest_hold: Option<(String, u64)>);
    fields!(Recovery: clean: bool, groups: u64, unconfirmed_groups: u64, unconfirmed_bodies: u64);
    fields!(Recovery: torn_tail: Option<TornTail>, damaged_copies: Vec<Damage>);
    fields!(TornTail: address: u64, groups: u64, lacks_body: bool);
    fields!(Metrics: appended_records: u64, appended_bytes: u64, busy: u64, groups: u64);
    fields!(Metrics: wal_bytes: u64, checkpoints: u64, barriers: u64, retained_bytes: u64);
    fields!(Metrics: device_reads: u64, device_bytes_read: u64, device_bytes_written: u64);
    fields!(Metrics: commit_latency: Latency, checkpoint_latency: Latency, space: SpaceUse);
    fields!(Metrics: oldest_pending_io: Option<Duration>);
    fields!(Latency: count: u64, total: Duration, p50: Duration, p99: Duration, p999: Duration);
    fields!(Latency: max: Duration);
    fields!(SpaceUse: wal: u64, records: u64, catalog: u64, pinned: u64, set_aside: u64);
    fields!(SpaceUse: reserved: u64, free: u64);
    fields!(BackupInfo: store_id: u128, wal_size: u64, max_size: Option<u64>, time: SystemTime);
    fields!(BackupInfo: partitions: u64, records: u64, bytes: u64);
    fields!(Progress: verifying: bool, done: u64, total: u64);
    fields!(Verification: partitions: u64, records: u64, bytes: u64, damage: Vec<Damage>);
    fields!(Verification: lost: Ranges, recovery: Recovery, notes: Vec<String>);
    fields!(Scrub: began: SystemTime, partitions: u64, records: u64, bytes: u64);
    fields!(Scrub: damage: Vec<Damage>, unlisted_damage: u64);
    fields!(Salvage: partitions: u64, records: u64, bytes: u64, lost: Ranges, damage: Vec<Damage>);
    fields!(Salvage: uncertain_ends: Marks, may_hold_dropped: bool, unconfirmed: Vec<Unconfirmed>);
    fields!(Unconfirmed: partition: String, offsets: Range<u64>, copy: String);
    fields!(Structure: kind: Name, bytes: Vec<Range<u64>>, text: String);
    fields!(Damage: part: Part, bytes: Range<u64>, redundant: bool);
    fields!(Damage: records: Option<(String, Range<u64>)>);
    let _: fn(&Metrics) -> Option<f64> = Metrics::write_amplification;
    let _: fn(&Salvage) -> bool = Salvage::is_complete;
    traits!(Damage, Part, TornTail, Resource, BackendKind: [Display + Clone + Eq]);
};

// Errors.
const _: () = {
    use Error::*;
    let _: fn(&Error) -> bool = Error::is_unknown;
    variants!(Error: Open(_), Blank, NotAStore, AlreadyAStore, UnfinishedRestore, Unsuitable(_));
    variants!(Error: NewerFormat { version: 1_u32, features: 0_u64, .. });
    variants!(Error: ReadOnlyFormat { features: 0_u64, .. }, Backup(BackupError::NotABackup));
    variants!(Error: CutShort { expected: 1_u64, found: 0_u64, .. }, Damaged(_), System(_));
    variants!(Error: Unreadable { offsets: Range { start: 0_u64, .. }, cause: IoError { .. }, .. });
    variants!(Error: Io(IoError { .. }), NotStored(IoError { .. }), Unknown(IoError { .. }));
    variants!(Error: Halted(IoError { .. }), CannotGrow(IoError { .. }), WriterStopped, Abandoned);
    variants!(Error: CheckpointFailed(_), Unproven(_), Busy(Resource::Wal), Full, EmptyName);
    variants!(Error: TooLarge { what: "", size: 1_u64, limit: 0_u64, .. }, PartitionExists(_));
    variants!(Error: WrongOffset { expected: 0_u64, next: 1_u64, .. }, NoSuchPartition(_));
    variants!(Error: OutOfRange { offset: 1_u64, end: 0_u64, .. }, StaleHandle, Truncated);
    variants!(Error: Trimmed { offset: 0_u64, first: 1_u64, .. }, ReadOnly, Closed);
    variants!(Resource: Resource::RetainedCapacity, Resource::Memory, Resource::Space);
    variants!(Resource: Resource::Partition);
    variants!(Part: Part::Superblock, Part::Catalog, Part::Index, Part::Wal, Part::Records);
    variants!(Part: Part::Space, Part::Lost);
    variants!(BackupError: BackupError::Occupied, BackupError::Io(IoError { .. }));
    variants!(BackupError: BackupError::NewerFormat { version: 2_u32, .. });
    variants!(BackupError: BackupError::CutShort { found: 0_u64, .. });
    variants!(BackupError: BackupError::Damaged { bytes: Range { start: 0_u64, .. }, .. });
    traits!(Error, BackupError, OpenError, IoError: [std::error::Error + Send + Sync]);
    traits!(Action, Address, Extent, NvmeStatus, Status: [Copy + Debug + Eq]);
};

// Limits may be raised, and never lowered.
const _: () = {
    assert!(limits::MAX_PAYLOAD >= 64 << 20 && limits::MAX_RECORDS >= 1 << 20);
    assert!(limits::MAX_NAME >= 255 && limits::MAX_PARTITIONS >= 1_000_000);
    assert!(limits::MAX_METADATA_VALUE >= 4096 && limits::MAX_METADATA >= 64 << 10);
};
