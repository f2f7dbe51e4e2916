//! Reads metadata that is stored twice.

use barelog_nvme::{Frozen, IoError};
use barelog_segments::{Blob, Choice, Format};

use super::Storage;
use crate::{Damage, Error, Part, Result};

/// Reads both copies of a blob, and adds a bad one to `damaged` if the other is good.
pub(crate) fn read_both(
    storage: &mut Storage,
    blob: &Blob,
    part: Part,
    damaged: &mut Vec<Damage>,
) -> Result<Frozen> {
    let copies = [storage.read(&blob.copies[0])?, storage.read(&blob.copies[1])?];
    intact_copy(&storage.format, blob, copies, part, damaged)
}

/// The same, for copies that have been read.
pub(crate) fn intact_copy(
    format: &Format,
    blob: &Blob,
    copies: [Result<Frozen, IoError>; 2],
    part: Part,
    damaged: &mut Vec<Damage>,
) -> Result<Frozen> {
    let Choice { intact, bad, unreadable } = blob.choose(format, copies.each_ref());
    let damage = Damage::new(part, bad.unwrap_or_default()).in_generation(blob.generation);
    match (intact, unreadable) {
        (_, Some(error)) if error.status.is_device_wide() => Err(Error::Io(error)),
        (Some(bytes), _) => {
            damaged.extend(bad.map(|_| damage.with_intact_copy()));
            Ok(bytes.clone())
        }
        (None, Some(error)) => Err(Error::Io(error)),
        (None, None) => Err(damage.into()),
    }
}
