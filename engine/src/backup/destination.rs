//! Where a backup is written, and how it takes the place of the one before.

use std::path::{Path, PathBuf};
use std::time::Duration;

use barelog_nvme::{NewFile, OpenError, Proof, Queue};

use super::chunks;
use crate::open::{Contents, survey};
use crate::{BackupError, Device, Error, Options, Result};

pub(super) struct Destination {
    pub(super) queue: Queue,
    /// `None` on a device, which is written in place.
    file: Option<(NewFile, PathBuf)>,
    options: Options,
    /// Whether it may take the place of a backup.
    replaces: bool,
}

impl Destination {
    pub(super) fn open(device: Device, options: Options, replaces: bool) -> Result<Self> {
        let Some(path) = device.file() else {
            let mut queue = device.open(&options).map_err(locked_is_occupied)?;
            return match survey(&mut queue)? {
                Contents::Blank => Ok(Self { queue, file: None, options, replaces }),
                _ => Err(BackupError::Occupied.into()),
            };
        };
        previous(&path, &options, replaces)?;
        let (queue, file) = NewFile::beside(&path, &options.device)?;
        Ok(Self { queue, file: Some((file, path)), options, replaces })
    }

    /// Gives the backup its name. The proof is that of all its writes.
    pub(super) fn publish(self, _: Proof) -> Result<()> {
        let Self { queue, file: Some((file, path)), options, replaces } = self else {
            return Ok(());
        };
        // A restore may begin as soon as the name is there, and must not find the file locked.
        drop(queue);
        // A backup takes long, and something else may have got the name meanwhile.
        match previous(&path, &options, replaces)? {
            Some(_locked) => Ok(file.replace()?),
            None => Ok(file.link()?),
        }
    }
}

/// Locks the file at `path`, if there is one. It must be a backup, or empty.
fn previous(path: &Path, options: &Options, replaces: bool) -> Result<Option<Queue>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let options = options.clone().read_only(true).lock_timeout(Duration::ZERO);
    let mut queue = Device::from(path).open(&options).map_err(locked_is_occupied)?;
    match chunks::recognize(&mut queue) {
        Err(Error::Backup(BackupError::NotABackup)) if metadata.len() == 0 => Ok(Some(queue)),
        Err(Error::Backup(BackupError::NotABackup)) => Err(BackupError::Occupied.into()),
        Ok(()) if !replaces => Err(BackupError::WouldReplace.into()),
        recognized => recognized.map(|()| Some(queue)),
    }
}

/// What is locked is an open store, and closing it is no remedy.
fn locked_is_occupied(error: Error) -> Error {
    match &error {
        Error::Open(why) if matches!(**why, OpenError::Locked(_)) => BackupError::Occupied.into(),
        _ => error,
    }
}
