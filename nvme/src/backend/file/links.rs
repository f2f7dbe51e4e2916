//! Notices that an open file has lost its last name.

use std::fs::File;
use std::mem;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::errno::Errno;
use nix::sys::stat::fstat;

/// Whether a file has had a name. One that never had one, such as a memfd, has none to lose.
#[derive(Clone, Debug)]
pub(super) struct Links(Arc<AtomicBool>);

impl Links {
    pub(super) fn new(has_name: bool) -> Self {
        Self(Arc::new(has_name.into()))
    }

    /// Records that the file has been given a name.
    pub(super) fn set_named(&self) {
        self.0.store(true, SeqCst);
    }

    pub(super) fn is_unlinked(&self, file: &File) -> bool {
        // A network file system answers ESTALE or ENOENT for a file that another machine deleted.
        // Any other failure says nothing about the file's names.
        self.0.load(SeqCst)
            && matches!(has_links(file), Ok(false) | Err(Errno::ESTALE | Errno::ENOENT))
    }
}

/// Asks for the count alone. Since Linux 6.13, reading a file's times makes the next write update
/// them, and a network file system writes its cache back for them.
fn has_links(file: &File) -> nix::Result<bool> {
    // SAFETY: `statx` is plain integers.
    let mut found: libc::statx = unsafe { mem::zeroed() };
    let (flags, mask) = (libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC, libc::STATX_NLINK);
    // SAFETY: the path is a C string and `found` is valid for writing.
    let result = unsafe { libc::statx(file.as_raw_fd(), c"".as_ptr(), flags, mask, &mut found) };
    match result {
        0 => Ok(found.stx_mask & mask == 0 || found.stx_nlink > 0),
        // A sandbox may forbid `statx`.
        _ => Ok(fstat(file)?.st_nlink > 0),
    }
}
