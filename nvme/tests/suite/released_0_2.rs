//! A program that names every public item that release 0.2 added, with its type. It must go on
//! compiling.

use std::error::Error;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use barelog_nvme::null::Model;
use barelog_nvme::*;

type Opened<T> = Result<T, OpenError>;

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

// Devices.
const _: () = {
    let _: fn(&Locator, &str) -> Opened<Locator> = Locator::slice;
    let _: fn(&Locator) -> &Locator = Locator::whole_device;
    holds!(Locator: Locator::Slice { name, device, .. } => name: String, device: Box<Locator>);
    variants!(IoMode: IoMode::Passthrough);
    variants!(BackendKind: BackendKind::Passthrough);

    let _: fn(u64, &Model, &DeviceOptions) -> Opened<Queue> = null::open_modelled;
    fields!(Model: latency: Duration, bandwidth: u64, lossy: bool);
    traits!(Model: [Copy + Debug + Default + Eq + Send + Sync + UnwindSafe + RefUnwindSafe]);
};

// Queues and commands.
const _: () = {
    let _: fn(&Queue) -> &str = Queue::name;
    let _: fn(&mut Queue) -> Opened<()> = Queue::claim;
    let _: fn(&Queue) -> Result<(), IoError> = Queue::check_linked;
    let _: fn(Extent) -> Command = Command::shrink;
    variants!(Action: Action::Shrink);
};

// Errors.
const _: () = {
    let _: fn(&IoError) -> Option<String> = IoError::device;
    variants!(Status: Status::Unlinked, Status::Forked);
    holds!(OpenError: OpenError::Slice { device, error, .. } => device: String, error: SliceError);

    variants!(SliceError: SliceError::Sliced, SliceError::NotSliced, SliceError::Nested);
    variants!(SliceError: SliceError::DeviceNotBlank, SliceError::Damaged);
    holds!(SliceError: SliceError::NotFound(name) => name: String);
    holds!(SliceError: SliceError::Exists(name) => name: String);
    holds!(SliceError: SliceError::NotBlank(name) => name: String);
    holds!(SliceError: SliceError::Invalid(rule) => rule: String);
    holds!(SliceError: SliceError::Overlap { name, extent, .. } => name: String, extent: Extent);
    holds!(SliceError: SliceError::NoRoom { size, free, .. } => size: u64, free: u64);
    holds!(SliceError: SliceError::CutShort { name, .. } => name: String);
    holds!(SliceError: SliceError::CutShort { end, size, .. } => end: u64, size: u64);
    holds!(SliceError: SliceError::NewerFormat(version) => version: u32);
    traits!(SliceError: [Clone + Eq + Error + Send + Sync + UnwindSafe + RefUnwindSafe + 'static]);
};
