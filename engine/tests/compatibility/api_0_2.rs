//! A program that names every public item that release 0.2 added, with its type. It must go on
//! compiling.

#![allow(clippy::type_complexity, reason = "the types are spelled as a caller sees them")]
#![expect(dead_code, reason = "it is compiled, and not run")]

use std::fmt::{Debug, Display};
use std::io;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use barelog::polled::{self, Core, Cursor, Snapshot};
use barelog::slices::{self, Layout, Slice, SliceError};
use barelog::*;

type Name = &'static str;
type Watch = fn(Progress);
type Many = &'static [&'static [u8]];

macro_rules! fields {
    ($owner:ty: $($name:ident: $kind:ty),*) => { $(let _: fn($owner) -> $kind = |it| it.$name;)* };
}

macro_rules! variants {
    ($owner:ty: $($pattern:pat),*) => { $(let _ = |it: $owner| matches!(it, $pattern);)* };
}

/// A variant, and the types of what it holds.
macro_rules! holds {
    ($owner:ty: $pattern:pat => $($name:ident: $kind:ty),*) => {
        let _ = |it: $owner| if let $pattern = it { $(let _: $kind = $name;)* };
    };
}

macro_rules! traits {
    ($($owner:ty),*: [$($bound:tt)*]) => {{
        const fn has<T: $($bound)*>() {}
        $(has::<$owner>();)*
    }};
}

// The store, and its options.
const _: () = {
    let _: fn() -> Result<Store> = Store::in_memory;
    let _: fn(Options) -> Result<Store> = Store::in_memory_with;
    let _: fn(&Store) -> Result<Token> = Store::compact;
    let _: fn(&Store, Option<u64>) -> Result<Token> = Store::grow;
    let _: fn(&Store, Name, PathBuf, Watch) -> Result<BackupInfo> = Store::backup_since;
    let _: fn(Vec<Name>, PathBuf, Options, Watch) -> Result<BackupInfo> = restore_chain;
    let _: fn([PathBuf; 2], Name, Options, Watch) -> Result<BackupInfo> = restore_chain;
    let _: fn(Name, Options) -> Result<Info> = compact;
    let _: fn(Options, bool) -> Options = Options::checksum_each_batch;
    let _: fn(Options, bool) -> Options = Options::upgrade;
    let _: fn(Options, Duration) -> Options = Options::lock_timeout;
    variants!(IoMode: IoMode::Passthrough);
};

// Encryption.
const _: () = {
    let _: [(); 32] = [(); Key::LENGTH];
    let _: fn(&[u8; 32]) -> Key = Key::new;
    let _: fn(Name) -> io::Result<Key> = Key::read;
    let _: fn(PathBuf) -> io::Result<Key> = Key::read;
    let _: fn(Options, Key) -> Options = Options::key;
    let _: fn(Name, Key, Options) -> Result<()> = rekey;
    variants!(KeyError: KeyError::Missing, KeyError::Wrong, KeyError::NotEncrypted);
    traits!(Key: [Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static]);
    traits!(KeyError: [Copy + Eq + std::error::Error + Into<Error> + Send + Sync + UnwindSafe]);
};

// Writing.
const _: () = {
    let _: fn(&mut Writer, Compression) -> Result<Token> = Writer::set_compression;
    let _: for<'a> fn(&'a mut Batch, &'static Writer, Compression) -> &'a mut Batch =
        Batch::set_compression;
    let _: [Compression; 3] = [Compression::None, Compression::Lz4, Compression::Zstd];
    let _: fn(&Partition, u64, Many) -> Result<Token> = Partition::mend;
    let _: fn(&Partition, Range<u64>) -> Result<Token> = Partition::discard;
    let _: fn(&Partition, u64) -> Durable = Partition::durable;
    let _: fn(Durable) -> Result<()> = Durable::wait;
    let _: fn(&mut Durable, Duration) -> Option<Result<()>> = Durable::wait_timeout;
    traits!(Compression: [Copy + Debug + Default + Display + Eq + Send + Sync + UnwindSafe]);
    traits!(Durable: [Future<Output = Result<()>> + Debug + Send + Sync + Unpin + 'static]);
    traits!(Token: [Clone]);
};

// Reading.
const _: () = {
    let _: fn(&Partition) -> Result<Compression> = Partition::compression;
    let _: fn(Records) -> Records = Records::follow_through_restarts;
    let _: fn(Records) -> Records = Records::reverse;
    let _: fn(Record) -> Record = Record::detach;
};

#[cfg(feature = "stream")]
const _: () = {
    let _: fn(Records) -> RecordStream = Records::into_stream;
    traits!(RecordStream: [futures_core::Stream<Item = Result<Record>>]);
    traits!(RecordStream: [Debug + Send + Unpin + 'static]);
};

/// Callers spawn tasks that await these futures.
fn gives<T>(_: impl Future<Output = Result<T>> + Send) {}

/// Callers spawn these futures themselves.
fn spawns<T>(_: impl Future<Output = Result<T>> + Send + 'static) {}

fn opens_and_closes(store: Store, install: Install) {
    spawns::<Store>(Store::open_async("", Options::default()));
    spawns::<Store>(Store::create_async(PathBuf::new(), Options::default()));
    spawns::<Store>(Store::open_or_create_async(String::new(), Options::default()));
    spawns::<(Partition, Token)>(install.commit_async());
    spawns::<()>(store.close_async());
}

fn awaits(store: &Store, log: &Partition, writer: &mut Writer, batch: &mut Batch, bytes: &[u8]) {
    gives::<Partition>(store.partition_async(""));
    gives::<(Partition, Token)>(store.create_partition_async("", 0_u64));
    gives::<Token>(store.submit_async(batch));
    gives::<Scrub>(store.scrub_async());
    gives::<BackupInfo>(store.backup_async("", |_: Progress| {}));
    gives::<BackupInfo>(store.backup_since_async("", Device::from(""), |_: Progress| {}));
    gives::<Token>(writer.append_async(bytes));
    gives::<Token>(writer.append_many_async(&[bytes]));
    gives::<Token>(writer.append_many_async(&[String::new()]));
    gives::<Install>(writer.install_async(0_u64));
    gives::<Option<Record>>(log.get_async(0_u64));
    gives::<Vec<Record>>(log.fetch_async(0_u64, 0_usize));
    gives::<u64>(log.offset_at_async(SystemTime::UNIX_EPOCH));
}

// The polled core.
const _: () = {
    let _: fn(&mut Core) -> Result<polled::Token> = Core::compact;
    let _: fn(&mut Core, Option<u64>) -> Result<polled::Token> = Core::grow;
    let _: fn(&mut Core, polled::Partition, u64, Many) -> Result<polled::Token> = Core::mend;
    let _: fn(&mut Core, polled::Partition, Range<u64>) -> Result<polled::Token> = Core::discard;
    let _: fn(&Core, polled::Partition) -> Result<Compression> = Core::compression;
    let _: fn(Snapshot, Name, PathBuf, Watch) -> Result<BackupInfo> = Snapshot::backup_since;
    let _: fn(Cursor) -> Cursor = Cursor::reverse;
};

// Slices. The block layer's pin has the variants of `SliceError`.
const _: () = {
    let _: fn(Name, &'static [Name], Layout, Options) -> Result<Vec<Slice>> = slices::create;
    let _: fn(Locator, &'static [String], Layout, Options) -> Result<Vec<Slice>> = slices::create;
    let _: fn(Name, Options) -> Result<Vec<Slice>> = slices::list;
    let _: fn(Name, &str, Options) -> Result<()> = slices::remove;
    let _: fn(Name, Options) -> Result<()> = slices::remove_all;
    let _: fn(&nvme::Queue, &str) -> Result<nvme::Queue> = slices::open;
    let _: fn(Layout, u64) -> Layout = Layout::size;
    let _: fn(Layout, u64) -> Layout = Layout::start;
    let _: fn(SliceError) -> nvme::SliceError = |it| it;
    fields!(Slice: name: String, start: u64, size: u64);
    traits!(Layout: [Copy + Default]);
    traits!(Layout, Slice: [Clone + Debug + Eq + Send + Sync + UnwindSafe + RefUnwindSafe]);
};

// Reports.
const _: () = {
    fields!(Info: can_upgrade: bool, encrypted: bool, superblocks: u64, wal: u64, dead: u64);
    fields!(PartitionInfo: original_bytes: u64, compression: Compression);
    fields!(Recovery: beside_owner: bool);
    fields!(Metrics: packed_bytes: u64, compacted_bytes: u64, size: u64);
    fields!(BackupInfo: base_time: Option<SystemTime>);
};

// Errors.
const _: () = {
    variants!(Error: Error::Overtaken);
    holds!(Error: Error::Key(cause) => cause: KeyError);
    holds!(Error: Error::IsABackup { device, .. } => device: String);
    holds!(Error: Error::NewerFormat { device, .. } => device: String);
    holds!(Error: Error::ReadOnlyFormat { device, .. } => device: String);
    holds!(Error: Error::CutShort { device, .. } => device: String);
    let _: fn(&BackupError) -> &BackupError = BackupError::without_name;
    variants!(BackupError: BackupError::Overtaken, BackupError::NotAChain);
    variants!(BackupError: BackupError::OtherStore, BackupError::WouldReplace);
    holds!(BackupError: BackupError::Key(cause) => cause: KeyError);
    holds!(BackupError: BackupError::MissingBase { of, name, .. } => of: String, name: String);
    holds!(BackupError: BackupError::MissingBase { time, .. } => time: SystemTime);
    holds!(BackupError: BackupError::In { name, .. } => name: String);
    holds!(BackupError: BackupError::In { error, .. } => error: Box<BackupError>);
};
