//! Makes a file that appears under its name only when it is complete.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

use super::links::Links;
use super::lock::{LockedFile, access};
use super::queue::queue;
use crate::descriptor::{Private, open_private};
use crate::{DeviceOptions, OpenError, Process, Queue};

/// A file from [`create_file`](crate::create_file) or [`NewFile::beside`]. Unless it gets its
/// name, it vanishes.
#[derive(Debug)]
#[must_use = "the file vanishes unless it is linked"]
pub struct NewFile {
    path: PathBuf,
    state: State,
    links: Links,
    process: Process,
}

#[derive(Debug)]
enum State {
    Nameless(Private<File>),
    /// It has this name for now: its final one, or a temporary one beside that.
    Named(PathBuf),
    Linked,
}

pub(crate) fn create(path: &Path, options: &DeviceOptions) -> Result<(Queue, NewFile), OpenError> {
    if path.symlink_metadata().is_ok() {
        return Err(OpenError::Exists(path.into()));
    }
    make(path, path.into(), options)
}

/// Makes a nameless file, or one at `fallback` if the file system has none.
fn make(
    path: &Path,
    fallback: PathBuf,
    options: &DeviceOptions,
) -> Result<(Queue, NewFile), OpenError> {
    let failed = |error| creation_error(path, error);
    let folder = folder_of(path).canonicalize().map_err(failed)?;
    if folder.starts_with("/dev") && !folder.starts_with("/dev/shm") {
        let cause = format!("the device {path:?} does not exist, and no file is made under /dev");
        return Err(OpenError::unsupported(cause, "check its name with lsblk"));
    }
    let nameless = Private::open(|| access(options).custom_flags(libc::O_TMPFILE).open(&folder));
    let (owner, source, state) = match nameless {
        Ok(file) if by_descriptor(&file).exists() => {
            let source = by_descriptor(&file);
            let owner = Private::open(|| access(options).open(&source)).map_err(failed)?;
            (owner, source, State::Nameless(file))
        }
        _ => {
            let file = Private::open(|| access(options).create_new(true).open(&fallback));
            (file.map_err(failed)?, fallback.clone(), State::Named(fallback))
        }
    };
    let links = Links::new(matches!(state, State::Named(_)));
    let new =
        NewFile { path: path.into(), state, links: links.clone(), process: Process::current() };
    let file = LockedFile::new(path, owner, || access(options).open(&source), options)?;
    Ok((queue(file, links, path, options)?, new))
}

impl NewFile {
    /// Makes an empty file that is to [`replace`](Self::replace) the one at `path`, if there is
    /// one. It gets that one's permissions. A symbolic link is followed, and stays.
    pub fn beside(path: &Path, options: &DeviceOptions) -> Result<(Queue, Self), OpenError> {
        let failed = |error| creation_error(path, error);
        let path = if path.is_symlink() { &path.canonicalize().map_err(failed)? } else { path };
        let (queue, new) = make(path, temporary_name(path), options)?;
        if let Ok(old) = path.metadata() {
            let source = new.source();
            // Only root may give a file away. Anyone else's replacement is their own.
            let _ = chown(&source, Some(old.uid()), Some(old.gid()));
            fs::set_permissions(&source, old.permissions()).map_err(failed)?;
        }
        Ok((queue, new))
    }

    /// Gives the file its name, durably, unless that is taken. Prove its contents first.
    pub fn link(self) -> Result<(), OpenError> {
        match &self.state {
            State::Named(name) if *name != self.path => match self.path.symlink_metadata() {
                Ok(_) => Err(OpenError::Exists(self.path.clone())),
                Err(_) => self.replace(),
            },
            _ => {
                let name = self.path.clone();
                self.settle(&name)
            }
        }
    }

    /// Gives the file its name, durably and in one step, in the stead of the file that has it.
    /// Prove its contents first.
    pub fn replace(self) -> Result<(), OpenError> {
        let name = temporary_name(&self.path);
        self.settle(&name)
    }

    /// Moves the file to its path. A nameless one gets `first_name` on the way.
    fn settle(mut self, first_name: &Path) -> Result<(), OpenError> {
        if !self.process.is_current() {
            return Err(OpenError::forked(&self.path.to_string_lossy()));
        }
        let (path, source) = (self.path.clone(), self.source());
        let failed = |error| creation_error(&path, error);
        let file = open_private(|| File::open(&source)).map_err(failed)?;
        if matches!(self.state, State::Nameless(_)) {
            linkat(AT_FDCWD, &source, AT_FDCWD, first_name, AtFlags::AT_SYMLINK_FOLLOW)
                .map_err(|error| failed(error.into()))?;
            self.links.set_named();
            // Under its final name, others may have found it already.
            let temporary = first_name != path;
            self.state = if temporary { State::Named(first_name.into()) } else { State::Linked };
        }
        // The count of links is in the inode, which syncing the folder need not write.
        file.sync_all().map_err(failed)?;
        if let State::Named(name) = &self.state
            && *name != path
        {
            fs::rename(name, &path).map_err(failed)?;
        }
        let folder = open_private(|| File::open(folder_of(&path)));
        folder.and_then(|folder| folder.sync_all()).map_err(failed)?;
        self.state = State::Linked;
        Ok(())
    }

    /// A path that reaches the file now.
    fn source(&self) -> PathBuf {
        match &self.state {
            State::Nameless(file) => by_descriptor(file),
            State::Named(name) => name.clone(),
            State::Linked => self.path.clone(),
        }
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let State::Named(name) = &self.state
            && self.process.is_current()
        {
            // The error that led here is the one to report.
            let _ = fs::remove_file(name);
        }
    }
}

fn temporary_name(path: &Path) -> PathBuf {
    let random = RandomState::new().hash_one(path);
    folder_of(path).join(format!(".barelog-{random:016x}.new"))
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
