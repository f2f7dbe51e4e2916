//! The calls of a store that can block, as futures for any executor.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use futures_channel::oneshot;

use super::backpressure::Backpressure;
use super::{Partition, Store, Token};
use crate::error::system;
use crate::{BackupInfo, Batch, Device, Error, Options, Progress, Result};

/// Runs long `work` on a thread of its own. If the future is dropped, the work still goes on to its
/// end, and its result is dropped there.
async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    let run = move || {
        super::sync::block_signals();
        drop(sender.send(panic::catch_unwind(AssertUnwindSafe(work))));
    };
    thread::Builder::new().name("barelog-call".into()).spawn(run).map_err(system)?;
    receiver
        .await
        .map_err(|_| Error::Abandoned)?
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// Each of these does what the call of the same name without `_async` does, and never blocks.
///
/// An open, a close and a backup run on a thread of their own, and go on if the future is dropped.
/// A future that waits for admission has submitted nothing until it resolves, so an executor's
/// timeout can end it.
///
/// ```
/// use barelog::{Options, Result, Store};
///
/// async fn log_one(path: &str, record: &[u8]) -> Result<()> {
///     let store = Store::open_or_create_async(path, Options::default()).await?;
///     let mut writer = store.partition_async("log").await?.writer();
///     let token = writer.append_async(record).await?; // admitted
///     token.await?; // durable
///     store.close_async().await
/// }
/// ```
impl Store {
    /// Like [`open`](Self::open).
    pub fn open_async<D: Into<Device>>(
        device: D,
        options: Options,
    ) -> impl Future<Output = Result<Self>> + Send + use<D> {
        let device = device.into();
        on_a_thread(move || Self::open(device, options))
    }

    /// Like [`create`](Self::create).
    pub fn create_async<D: Into<Device>>(
        device: D,
        options: Options,
    ) -> impl Future<Output = Result<Self>> + Send + use<D> {
        let device = device.into();
        on_a_thread(move || Self::create(device, options))
    }

    /// Like [`open_or_create`](Self::open_or_create).
    pub fn open_or_create_async<D: Into<Device>>(
        device: D,
        options: Options,
    ) -> impl Future<Output = Result<Self>> + Send + use<D> {
        let device = device.into();
        on_a_thread(move || Self::open_or_create(device, options))
    }

    /// Like [`close`](Self::close). Dropping the last handle of a store that is not closed blocks.
    pub async fn close_async(self) -> Result<()> {
        on_a_thread(move || self.close()).await
    }

    /// Like [`partition`](Self::partition).
    pub async fn partition_async(&self, name: &str) -> Result<Partition> {
        self.shared().when_admitted(|| self.partition_with(name, Backpressure::REFUSE)).await
    }

    /// Like [`create_partition`](Self::create_partition).
    pub async fn create_partition_async(
        &self,
        name: &str,
        first_offset: u64,
    ) -> Result<(Partition, Token)> {
        self.shared()
            .when_admitted(|| self.create_partition_with(name, first_offset, Backpressure::REFUSE))
            .await
    }

    /// Like [`submit`](Self::submit). A batch can hold every change that a writer makes.
    pub async fn submit_async(&self, batch: &mut Batch) -> Result<Token> {
        self.shared().when_admitted(|| self.try_submit(batch)).await
    }

    /// Like [`backup`](Self::backup).
    pub async fn backup_async(
        &self,
        target: impl Into<Device>,
        progress: impl FnMut(Progress) + Send + 'static,
    ) -> Result<BackupInfo> {
        let (store, target) = (self.clone(), target.into());
        on_a_thread(move || store.backup(target, progress)).await
    }

    /// Like [`backup_since`](Self::backup_since).
    pub async fn backup_since_async(
        &self,
        base: impl Into<Device>,
        target: impl Into<Device>,
        progress: impl FnMut(Progress) + Send + 'static,
    ) -> Result<BackupInfo> {
        let (store, base, target) = (self.clone(), base.into(), target.into());
        on_a_thread(move || store.backup_since(base, target, progress)).await
    }
}
