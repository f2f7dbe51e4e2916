//! Divides one device among several stores.
//!
//! A *slice* is a named range of a device, and opens as a device of its own, with its own queue:
//! `slice://NAME@DEVICE`. Several threads, or on a block device several processes, can each have a
//! store on a slice. The device carries a table of its slices, and is refused as a whole while it
//! has one. After a crash during a change, it has the old slices or the new.
//!
//! ```
//! use barelog::slices::{self, Layout};
//! use barelog::{Locator, Options, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("image");
//! # std::fs::File::create(&path)?.set_len(9 << 20)?;
//! let drive = Locator::parse(&path)?; // or "vfio://0000:01:00.0"
//! slices::create(drive.clone(), &["orders", "events"], Layout::default(), Options::default())?;
//! let orders = Store::open_or_create(drive.slice("orders")?, Options::default())?;
//! let events = Store::open_or_create(drive.slice("events")?, Options::default())?;
//! assert_eq!(slices::list(drive, Options::default())?.len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each refusal here is an [`OpenError::Slice`] or an [`OpenError::Locked`], and has written nothing.
//! After an [`Error::Io`], [`list`] shows whether the change was made.

pub use barelog_nvme::SliceError;
use barelog_nvme::slice::{self, Copies, WriteError};
pub use barelog_nvme::slice::{Layout, Slice};
use barelog_nvme::{Address, OpenError, Queue, Scope};

use crate::error::system;
use crate::format::superblock::WAL_START;
use crate::open::{Contents, make_blank, survey};
use crate::{Device, Error, Options, Result};

/// Adds a slice for each name, all or none, and returns the new slices. Each of them is blank.
///
/// Other slices may be open meanwhile. A device that has no slice table yet must be blank, unless
/// [`Options::overwrite`] is set.
pub fn create(
    device: impl Into<Device>,
    names: &[impl AsRef<str>],
    layout: Layout,
    options: Options,
) -> Result<Vec<Slice>> {
    let (device, names) = (device.into(), Vec::from_iter(names.iter().map(AsRef::as_ref)));
    let mut table = Table::to_change(&device, Scope::TABLE, &options)?;
    if table.is_missing() {
        // Whatever the device holds instead may have readers.
        drop(table);
        table = Table::to_change(&device, Scope::WHOLE, &options)?;
    }
    let old = if table.is_missing() { Vec::new() } else { table.slices()?.to_vec() };
    let all = layout.place(&names, &old, table.queue.geometry().size);
    let all = all.map_err(|error| table.refusal(error))?;
    if table.is_missing() && !options.overwrite && !is_blank(&mut table.queue)? {
        return Err(table.refusal(SliceError::DeviceNotBlank));
    }
    // No copy may still give the space to a slice that was removed, or to a store.
    if !table.copies.agree() {
        table.publish(old.clone())?;
    }
    let new = Vec::from_iter(all.iter().filter(|slice| !old.contains(slice)).cloned());
    for slice in &new {
        slice::within(&mut table.queue, slice, |queue| make_blank(queue, Address(0)))??;
    }
    table.publish(all)?;
    Ok(new)
}

/// The device's slices, in the order of their addresses. They may be open meanwhile.
///
/// # Errors
/// [`SliceError::NotSliced`] if the device has no slice table.
pub fn list(device: impl Into<Device>, options: Options) -> Result<Vec<Slice>> {
    Table::read(&device.into(), Scope::SHARED, &options.read_only(true))?.slices().map(Vec::from)
}

/// Removes a slice, which must not be open. It must be blank, unless [`Options::overwrite`] is set.
/// Other slices may be open meanwhile. The device keeps its table, even an empty one.
pub fn remove(device: impl Into<Device>, name: &str, options: Options) -> Result<()> {
    let mut table = Table::to_change(&device.into(), Scope::TABLE.and_slice(name), &options)?;
    let (gone, kept): (Vec<_>, _) =
        table.slices()?.iter().cloned().partition(|slice| slice.name == name);
    if gone.is_empty() {
        return Err(table.refusal(SliceError::NotFound(name.into())));
    }
    table.check_removal(&gone, &options)?;
    table.publish(kept)
}

/// Removes every slice and the table, which leaves the device blank. No slice may be open. Unless
/// [`Options::overwrite`] is set, each must be blank, and a copy of the table must be intact.
pub fn remove_all(device: impl Into<Device>, options: Options) -> Result<()> {
    let mut table = Table::to_change(&device.into(), Scope::WHOLE, &options)?;
    if !(options.overwrite && table.copies.slices() == Err(SliceError::Damaged)) {
        let gone = table.slices()?.to_vec();
        table.check_removal(&gone, &options)?;
    }
    table.publish(Vec::new())?;
    // The table goes last, so that a removal which was cut short can be run again.
    make_blank(&mut table.queue, WAL_START)?;
    table.copies.erase(&mut table.queue).map_err(write_failure)
}

/// Opens a slice of a device that no locator names, such as a simulated disk, on a new queue.
///
/// The other calls take such a device as a queue from [`Queue::add_queue`].
pub fn open(device: &Queue, name: &str) -> Result<Queue> {
    Ok(slice::open(name, &|scope| device.add_queue_for(scope))?)
}

fn is_blank(queue: &mut Queue) -> Result<bool> {
    Ok(matches!(survey(queue)?, Contents::Blank))
}

fn write_failure(error: WriteError) -> Error {
    match error {
        WriteError::Memory(error) => system(error),
        WriteError::Io(error) => Error::Io(error),
    }
}

/// A device's slice table, and the queue that has it locked.
struct Table {
    queue: Queue,
    copies: Copies,
}

impl Table {
    fn read(device: &Device, scope: Scope, options: &Options) -> Result<Self> {
        let mut queue = device.open_for_slices(scope, options)?;
        Ok(Self { copies: Copies::read(&mut queue)?, queue })
    }

    fn to_change(device: &Device, scope: Scope, options: &Options) -> Result<Self> {
        if options.device.read_only {
            return Err(Error::ReadOnly);
        }
        Self::read(device, scope, options)
    }

    fn refusal(&self, error: SliceError) -> Error {
        OpenError::slice(self.queue.name(), error).into()
    }

    fn is_missing(&self) -> bool {
        self.copies.slices() == Err(SliceError::NotSliced)
    }

    fn slices(&self) -> Result<&[Slice]> {
        self.copies.slices().map_err(|error| self.refusal(error))
    }

    fn check_removal(&mut self, gone: &[Slice], options: &Options) -> Result<()> {
        for slice in gone.iter().filter(|_| !options.overwrite) {
            if !slice::within(&mut self.queue, slice, is_blank)?? {
                return Err(self.refusal(SliceError::NotBlank(slice.name.clone())));
            }
        }
        Ok(())
    }

    fn publish(&mut self, slices: Vec<Slice>) -> Result<()> {
        self.copies.publish(&mut self.queue, slices).map_err(write_failure)
    }
}
