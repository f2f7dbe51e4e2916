//! Opens one slice of a device.

use std::thread;
use std::time::{Duration, Instant};

use super::copies::{Copies, WriteError};
use super::table::Slice;
use crate::{OpenError, Queue, Scope, SliceError};

/// How often an open tries for the table's lock while another has it.
const LOCK_INTERVAL: Duration = Duration::from_millis(5);

const ONE_COPY: &str = "one copy of the device's slice table is damaged or out of date";
const SHARED_FLUSHES: &str = "the device has a volatile cache and no FUA, so its slices wait for \
    each other's flushes, and a failed flush is noticed only by the slices of the same process";

/// Opens the slice `name`. `open_device` opens the device that it lies on, with a lock of the
/// scope that it is given.
pub fn open(
    name: &str,
    open_device: &dyn Fn(Scope) -> Result<Queue, OpenError>,
) -> Result<Queue, OpenError> {
    let read = || {
        let mut queue =
            open_device(Scope::SHARED.and_slice(name)).map_err(|error| match error {
                OpenError::Locked(device) => {
                    OpenError::Locked(slice_name(name, &device.to_string_lossy()).into())
                }
                other => other,
            })?;
        let copies = Copies::read(&mut queue)?;
        let slice = find(&queue, &copies, name)?;
        Ok::<_, OpenError>((queue, copies, slice))
    };
    let (mut queue, mut copies, mut slice) = read()?;
    let mut notes = Vec::new();
    // A slice that only one copy lists could vanish with that copy, and its store with it.
    if !copies.agree() && queue.options().read_only {
        notes.push(format!("{ONE_COPY}; a writable open of any slice repairs it"));
    } else if !copies.agree() {
        let timeout = queue.options().timeout;
        // A drive may have no second queue pair.
        drop(queue);
        let repaired = repair(open_device, timeout)?;
        (queue, copies, slice) = read()?;
        match repaired {
            None => {}
            Some(Ok(())) => notes.push(format!("{ONE_COPY}; it is repaired now")),
            // A copy on a bad sector must not cost the stores.
            Some(Err(error)) if !copies.are_intact() => {
                notes.push(format!("{ONE_COPY}, and {error}; move the stores to another device"));
            }
            Some(Err(error)) => {
                let action = format!("repair the slice table of {:?}", queue.name());
                return Err(OpenError::system(action, std::io::Error::other(error)));
            }
        }
    }
    queue.narrow(&slice_name(name, queue.name()), slice.extent());
    if queue.geometry().volatile_cache && !queue.options().read_only {
        notes.push(SHARED_FLUSHES.into());
    }
    queue.add_notes(notes);
    Ok(queue)
}

/// Runs `work` with the queue's addresses and size those of `slice`. It takes no lock.
pub fn within<T>(
    queue: &mut Queue,
    slice: &Slice,
    work: impl FnOnce(&mut Queue) -> T,
) -> Result<T, OpenError> {
    check_size(queue, slice)?;
    Ok(queue.within(slice.extent(), work))
}

fn slice_name(name: &str, device: &str) -> String {
    format!("slice://{name}@{device}")
}

fn find(queue: &Queue, copies: &Copies, name: &str) -> Result<Slice, OpenError> {
    let refusal = |error| OpenError::slice(queue.name(), error);
    let slice = copies.slices().map_err(refusal)?.iter().find(|slice| slice.name == name);
    let slice = slice.ok_or_else(|| refusal(SliceError::NotFound(name.into())))?;
    check_size(queue, slice).map(|()| slice.clone())
}

fn check_size(queue: &Queue, slice: &Slice) -> Result<(), OpenError> {
    let (end, size) = (slice.extent().end().0, queue.geometry().size);
    if end > size {
        let name = slice.name.clone();
        return Err(OpenError::slice(queue.name(), SliceError::CutShort { name, end, size }));
    }
    Ok(())
}

/// Writes both copies again, unless they agree by now. Returns how that went.
fn repair(
    open_device: &dyn Fn(Scope) -> Result<Queue, OpenError>,
    timeout: Duration,
) -> Result<Option<Result<(), WriteError>>, OpenError> {
    let began = Instant::now();
    // Another open is repairing the table too, or a change is between its two writes.
    let mut queue = loop {
        match open_device(Scope::TABLE) {
            Err(OpenError::Locked(_)) if began.elapsed() < timeout => thread::sleep(LOCK_INTERVAL),
            opened => break opened?,
        }
    };
    let mut copies = Copies::read(&mut queue)?;
    if copies.agree() {
        return Ok(None);
    }
    let slices = copies.slices().map_err(|error| OpenError::slice(queue.name(), error))?.to_vec();
    Ok(Some(copies.publish(&mut queue, slices)))
}
