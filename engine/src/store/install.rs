//! Replaces all that a partition holds, at once.

use super::backpressure::Backpressure;
use super::{Partition, Token, Writer};
use crate::Result;
use crate::polled::{self, Core};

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

impl Writer {
    /// Begins to replace all that the partition holds. The first record of the new contents will
    /// have `first_offset`. Until the commit, the old contents can be read and changed as ever.
    pub fn install(&mut self, first_offset: u64) -> Result<Install> {
        self.install_with(first_offset, self.backpressure)
    }

    /// Like [`install`](Self::install), but it waits for admission without blocking.
    pub async fn install_async(&mut self, first_offset: u64) -> Result<Install> {
        self.store
            .shared
            .when_admitted(|| self.install_with(first_offset, Backpressure::REFUSE))
            .await
    }

    fn install_with(&self, first_offset: u64, mut backpressure: Backpressure) -> Result<Install> {
        let begin = |core: &mut Core| {
            let install = core.begin_install(self.as_ref().partition, first_offset)?;
            let new = install.partition();
            Ok((install, Partition::new(&self.store, core, new)?, core.writer(new)?))
        };
        let (install, partition, writer) = self.store.shared.admit(&mut backpressure, begin)?.0;
        let mut writer = Self::new(self.store.clone(), writer);
        writer.backpressure = self.backpressure;
        Ok(Install { install: Some(install), partition, writer })
    }
}

impl Install {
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
        self.commit_with(Backpressure::WAIT)
    }

    /// Like [`commit`](Self::commit), but it waits for admission without blocking. If the future is
    /// dropped first, the install is discarded.
    pub async fn commit_async(self) -> Result<(Partition, Token)> {
        self.partition.store.shared.when_admitted(|| self.commit_with(Backpressure::REFUSE)).await
    }

    fn commit_with(&self, backpressure: Backpressure) -> Result<(Partition, Token)> {
        let shared = &self.partition.store.shared;
        let install = self.install.as_ref().expect("it goes only in drop");
        let commit = |core: &mut Core| core.commit_install(install, self.writer.as_ref());
        let (token, mut state) = shared.admit(&mut backpressure.out_of_line(), commit)?;
        state.delegate();
        drop(state);
        Ok((self.partition.clone(), Token::new(token, shared)))
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        let mut state = self.partition.store.shared.lock();
        if let (Ok(core), Some(install)) = (state.core(), self.install.take()) {
            core.discard_install(install);
            state.wake_driver();
        }
    }
}
