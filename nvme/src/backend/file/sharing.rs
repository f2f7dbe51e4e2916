//! What the opens of one process share when each has a part of the same file or block device.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::Process;
use crate::descriptor::{Private, without_fork};
use crate::queue::Cache;

#[derive(Default)]
pub(super) struct SharedFile {
    pub(super) cache: Cache,
    /// The description that has a block device's exclusive claim, if this process has that.
    pub(super) claim: Mutex<Option<Private<File>>>,
}

impl SharedFile {
    /// The one value that this process has for `file`, while any open holds it.
    pub(super) fn of(file: &File) -> io::Result<Arc<Self>> {
        type Known = (Process, (u64, u64), Weak<SharedFile>);
        static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());
        let (found, process) = (file.metadata()?, Process::current());
        let identity = (found.dev(), found.ino());
        Ok(without_fork(|| {
            let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
            known.retain(|(owner, _, shared)| owner.is_current() && shared.strong_count() > 0);
            let mut same = known.iter().filter(|(_, other, _)| *other == identity);
            same.find_map(|(_, _, shared)| shared.upgrade()).unwrap_or_else(|| {
                let shared = Arc::<Self>::default();
                known.push((process, identity, Arc::downgrade(&shared)));
                shared
            })
        }))
    }
}
