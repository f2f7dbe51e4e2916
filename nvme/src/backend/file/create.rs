//! Makes a file that appears under its name only when it is complete.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

use super::{LockedFile, access};
use crate::{DeviceOptions, OpenError, Queue};

/// A file from [`create_file`](crate::create_file). Unless it is linked, it vanishes.
#[derive(Debug)]
#[must_use = "the file vanishes unless it is linked"]
pub struct NewFile {
    path: PathBuf,
    state: State,
}

#[derive(Debug)]
enum State {
    Nameless(File),
    /// The file system has no nameless files, so this one was made in place.
    Named,
    Linked,
}

pub(crate) fn create(path: &Path, options: &DeviceOptions) -> Result<(Queue, NewFile), OpenError> {
    let failed = |error| creation_error(path, error);
    if path.symlink_metadata().is_ok() {
        return Err(OpenError::Exists(path.into()));
    }
    let folder = folder_of(path).canonicalize().map_err(failed)?;
    if folder.starts_with("/dev") && !folder.starts_with("/dev/shm") {
        let cause = format!("the device {path:?} does not exist, and no file is made under /dev");
        return Err(OpenError::unsupported(cause, "check its name with lsblk"));
    }
    let nameless = access(options).custom_flags(libc::O_TMPFILE).open(&folder);
    let (owner, source, state) = match nameless {
        Ok(file) if by_descriptor(&file).exists() => {
            let source = by_descriptor(&file);
            (access(options).open(&source).map_err(failed)?, source, State::Nameless(file))
        }
        _ => {
            let file = access(options).create_new(true).open(path).map_err(failed)?;
            (file, path.into(), State::Named)
        }
    };
    let new = NewFile { path: path.into(), state };
    let file = LockedFile::new(path, owner, || access(options).open(&source), options)?;
    Ok((super::queue(file, path, options)?, new))
}

impl NewFile {
    /// Gives the file its name, durably. Prove its contents first.
    pub fn link(mut self) -> Result<(), OpenError> {
        let failed = |error| creation_error(&self.path, error);
        if let State::Nameless(file) = &self.state {
            let source = by_descriptor(file);
            linkat(AT_FDCWD, &source, AT_FDCWD, &self.path, AtFlags::AT_SYMLINK_FOLLOW)
                .map_err(|error| failed(error.into()))?;
            // The count of links is in the inode, which syncing the folder need not write.
            file.sync_all().map_err(failed)?;
        }
        File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all()).map_err(failed)?;
        self.state = State::Linked;
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if matches!(self.state, State::Named) {
            // The error that led here is the one to report.
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn creation_error(path: &Path, error: io::Error) -> OpenError {
    match error.kind() {
        ErrorKind::AlreadyExists => OpenError::Exists(path.into()),
        ErrorKind::NotFound => OpenError::NotFound(folder_of(path).into()),
        _ => OpenError::system(format!("create {path:?}"), error),
    }
}
