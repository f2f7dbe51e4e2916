//! The thread-safe handle over a core.

mod asynchronous;
mod awaited;
mod backpressure;
mod backup;
mod driver;
mod durable;
mod handle;
mod install;
#[cfg(test)]
mod model;
mod partition;
mod patch;
mod records;
mod scrub;
mod shared;
mod signal;
#[cfg(feature = "stream")]
mod stream;
mod submit;
#[cfg_attr(test, path = "model/sync.rs")]
mod sync;
mod task;
mod token;
mod wait;
mod waiters;
mod wake_mask;
mod writer;

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use barelog_nvme::open_private;
use rustix::event::{EventfdFlags, eventfd};

use self::backpressure::Backpressure;
pub use self::durable::Durable;
use self::handle::Handle;
pub use self::install::Install;
pub use self::partition::Partition;
pub use self::records::Records;
use self::shared::Shared;
#[cfg(feature = "stream")]
pub use self::stream::RecordStream;
pub use self::token::Token;
pub use self::writer::Writer;
use crate::error::system;
use crate::polled::{self, Core};
use crate::{Batch, Device, Info, Metrics, Options, Recovery, Result};

/// An open store. Clones are cheap, and all of them can be used from any thread.
///
/// It is closed by [`close`](Self::close), or when the last clone, [`Partition`], [`Writer`] and
/// [`Records`] is dropped. In a child of `fork`, each call on the parent's store is refused.
///
/// ```
/// use barelog::{Options, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// let store = Store::open_or_create(&path, Options::default())?;
/// store.create_partition("replica", 100)?.1.wait()?;
/// store.close()?;
///
/// let store = Store::open(&path, Options::default().read_only(true))?;
/// assert!(store.recovery().clean);
/// assert_eq!(store.partitions()?[0].offsets()?, 100..100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store(Arc<Handle>);

impl Store {
    /// Opens a store, and recovers it if it was not closed.
    pub fn open(device: impl Into<Device>, options: Options) -> Result<Self> {
        Handle::start(Core::open(device, options)?).map(Self)
    }

    /// Makes a store on a missing file, or on a file or device whose first and last MiB are zeros
    /// and which has no trace of a store.
    pub fn create(device: impl Into<Device>, options: Options) -> Result<Self> {
        Handle::start(Core::create(device, options)?).map(Self)
    }

    /// Opens a store, or makes one where [`create`](Self::create) would.
    pub fn open_or_create(device: impl Into<Device>, options: Options) -> Result<Self> {
        Handle::start(Core::open_or_create(device, options)?).map(Self)
    }

    /// Makes a store that is only in memory, for tests. It vanishes when it is closed.
    ///
    /// ```
    /// let store = barelog::Store::in_memory()?;
    /// store.partition("log")?.writer().append(b"entry")?.wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn in_memory() -> Result<Self> {
        Self::in_memory_with(Options::default())
    }

    /// The same with options, such as a [cap](Options::max_size) to test a full store with.
    pub fn in_memory_with(options: Options) -> Result<Self> {
        Self::create(barelog_nvme::open_in_memory(&options.device)?, options)
    }

    /// The partition of this name, which is made if there is none. A new one is durable with its
    /// first change at the latest. A read-only store makes none.
    pub fn partition(&self, name: &str) -> Result<Partition> {
        self.partition_with(name, Backpressure::WAIT)
    }

    fn partition_with(&self, name: &str, backpressure: Backpressure) -> Result<Partition> {
        let find = |core: &mut Core| {
            core.partition(name).and_then(|found| Partition::new(&self.0, core, found))
        };
        Ok(self.shared().admit(&mut backpressure.out_of_line(), find)?.0)
    }

    /// The partition of this name, which must exist.
    pub fn existing_partition(&self, name: &str) -> Result<Partition> {
        self.with_core(|core| Partition::new(&self.0, core, core.existing_partition(name)?))
    }

    /// Makes a partition whose first record will have `first_offset`. None may have the name.
    pub fn create_partition(&self, name: &str, first_offset: u64) -> Result<(Partition, Token)> {
        self.create_partition_with(name, first_offset, Backpressure::WAIT)
    }

    fn create_partition_with(
        &self,
        name: &str,
        first_offset: u64,
        mut backpressure: Backpressure,
    ) -> Result<(Partition, Token)> {
        let create = |core: &mut Core| {
            let (made, token) = core.create_partition(name, first_offset)?;
            Ok((Partition::new(&self.0, core, made)?, token))
        };
        let ((partition, token), state) = self.shared().admit(&mut backpressure, create)?;
        Ok((partition, Token::issue(state, token, None)))
    }

    /// The partitions, in the order of their names.
    pub fn partitions(&self) -> Result<Vec<Partition>> {
        self.with_core(|core| {
            core.partitions().map(|(_, handle)| Partition::new(&self.0, core, handle)).collect()
        })
    }

    /// Submits a batch, and notes in it the offsets that its records get. While the store is busy,
    /// this waits for admission.
    pub fn submit(&self, batch: &mut Batch) -> Result<Token> {
        self.submit_with(batch, Backpressure::WAIT)
    }

    /// Submits a batch, unless the store is busy.
    pub fn try_submit(&self, batch: &mut Batch) -> Result<Token> {
        self.submit_with(batch, Backpressure::REFUSE)
    }

    /// Submits a batch, unless the store is still busy after `timeout`.
    pub fn submit_timeout(&self, batch: &mut Batch, timeout: Duration) -> Result<Token> {
        self.submit_with(batch, Backpressure::within(Some(timeout)))
    }

    fn submit_with(&self, batch: &mut Batch, backpressure: Backpressure) -> Result<Token> {
        batch.submit_with(|steps| self.0.submit_steps(steps, backpressure, None))
    }

    /// Resolves when a submission that got [`Error::Busy`](crate::Error::Busy) is worth another try.
    /// [`Writer::append_async`] and the other async calls wait with this.
    ///
    /// ```
    /// use barelog::{Error, Result, Store, Writer};
    ///
    /// async fn append(store: &Store, writer: &mut Writer, record: &[u8]) -> Result<()> {
    ///     loop {
    ///         match writer.try_append(record) {
    ///             Err(Error::Busy(_)) => store.room().await,
    ///             admitted => return admitted?.await,
    ///         }
    ///     }
    /// }
    /// ```
    pub fn room(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.shared().room()
    }

    /// An eventfd for `epoll` or `poll`. It becomes readable when a token may have resolved, when a
    /// submission that got `Busy` is worth another try, and when a read that was pending may go on.
    /// Read its 8 bytes first, and then look. It never blocks, and the store owns it.
    ///
    /// From the first call on, the store's own thread starts every submission at once.
    pub fn eventfd(&self) -> Result<BorrowedFd<'_>> {
        let shared = self.shared();
        shared.check_process()?;
        let event = match shared.event.get() {
            Some(event) => event,
            None => {
                // It begins readable, for what has resolved already.
                let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
                let made = open_private(|| eventfd(1, flags)).map_err(system)?;
                shared.event.get_or_init(|| made)
            }
        };
        shared.attend();
        Ok(event.as_fd())
    }

    /// Asks for a checkpoint that covers all that was submitted so far. They also run by themselves.
    pub fn checkpoint(&self) -> Result<Token> {
        self.request(Core::checkpoint)
    }

    /// Asks for a compaction: it moves records out of blocks that are mostly dead, and shortens a
    /// file to about what it holds. Appends and reads go on meanwhile.
    ///
    /// The store also compacts by itself, when much of its space is dead or free, or an append needs it.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = barelog::Store::create(folder.path().join("log"), Default::default())?;
    /// let mut writer = store.partition("log")?.writer();
    /// (0..8).try_for_each(|_| writer.append(&vec![7; 1 << 20])?.wait())?;
    /// writer.trim(7)?.wait()?;
    /// store.compact()?.wait()?;
    /// assert!(store.info()?.size < 3 << 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn compact(&self) -> Result<Token> {
        self.request(Core::compact)
    }

    /// Raises the cap to `max_size`, or removes it, while the store goes on. A file then grows as it
    /// needs to. A block device that has become larger is taken in, up to the cap or else whole; a
    /// drive behind VFIO shows a new size only at the next open.
    ///
    /// The token resolves when a checkpoint has made the change durable, and the space can be used.
    /// If that checkpoint fails, a later one makes the change.
    ///
    /// ```
    /// # use barelog::{Options, Store};
    /// let store = Store::in_memory_with(Options::default().max_size(4 << 20))?;
    /// store.grow(Some(1 << 30))?.wait()?;
    /// store.partition("log")?.writer().append(&vec![7; 8 << 20])?.wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unsuitable`](crate::Error::Unsuitable) if the store would shrink, or the device is
    /// smaller than `max_size`.
    pub fn grow(&self, max_size: Option<u64>) -> Result<Token> {
        self.request(|core| core.grow(max_size))
    }

    /// The store's shape and partitions.
    pub fn info(&self) -> Result<Info> {
        self.with_core(|core| Ok(core.info()))
    }

    /// A snapshot of its work and state.
    pub fn metrics(&self) -> Result<Metrics> {
        self.with_core(|core| Ok(core.metrics()))
    }

    /// What the open found.
    pub fn recovery(&self) -> &Recovery {
        &self.0.recovery
    }

    /// What the user should know of the open, such as a fallback or an option that was ignored.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// Finishes what is in flight, makes a checkpoint, and releases the device. Other handles get
    /// [`Error::Closed`](crate::Error::Closed) from then on, and their `close` has the same outcome.
    ///
    /// After an error, what was acknowledged is safe all the same.
    pub fn close(self) -> Result<()> {
        self.0.close()
    }

    /// Asks for background work.
    fn request(&self, ask: impl FnOnce(&mut Core) -> Result<polled::Token>) -> Result<Token> {
        self.0.request(ask)
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    fn with_core<T>(&self, look: impl FnOnce(&Core) -> Result<T>) -> Result<T> {
        self.0.with_core(look)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
