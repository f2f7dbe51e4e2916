//! Replaces all that a partition holds, at once.

use super::{Partition, Token, Writer};
use crate::{Result, polled};

/// New contents for a partition, from [`Writer::install`]: for a replica that catches up from a
/// snapshot. Nobody sees them until they are committed. After a crash at any step the partition has
/// its old contents or its new ones, whole. Dropping an install discards it.
///
/// Metadata, positions, holds and retention are contents too, and the new ones begin with none.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let mut writer = store.partition("replica")?.writer();
/// writer.append(b"out of date")?.wait()?;
///
/// let mut install = writer.install(500)?;
/// install.writer().append_many(&["entry 500", "entry 501"])?;
/// install.writer().set_metadata(b"term", b"9")?;
/// let (replica, token) = install.commit()?;
/// token.wait()?; // it speaks for all that went into the install
/// assert_eq!(replica.offsets()?, 500..502);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it discards the new contents"]
pub struct Install {
    /// `None` only while it is dropped.
    install: Option<polled::Install>,
    partition: Partition,
    writer: Writer,
}

impl Install {
    pub(super) fn new(install: polled::Install, partition: Partition, writer: Writer) -> Self {
        Self { install: Some(install), partition, writer }
    }

    /// The writer of the new contents.
    pub fn writer(&mut self) -> &mut Writer {
        &mut self.writer
    }

    /// Puts the new contents in the place of the old, and returns a handle to them. The handles of
    /// the old contents go stale.
    ///
    /// If anything that the writer submitted is not stored, neither is the install. It waits for
    /// admission whatever the writer's patience, since an error discards the install.
    pub fn commit(self) -> Result<(Partition, Token)> {
        let shared = self.partition.store.shared();
        let install = self.install.as_ref().expect("it goes only in drop");
        let commit = |core: &mut polled::Core| core.commit_install(install, self.writer.as_ref());
        let (token, mut state) =
            shared.admit(&mut super::Backpressure::WAIT.out_of_line(), commit)?;
        state.delegate();
        drop(state);
        Ok((self.partition.clone(), Token::new(token, shared)))
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        let mut state = self.partition.store.shared().lock();
        if let (Ok(core), Some(install)) = (state.core(), self.install.take()) {
            core.discard_install(install);
            state.wake_driver();
        }
    }
}
