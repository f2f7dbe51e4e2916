//! An ordered producer.
//!
//! The caller's records gather in the [`buffer`] as [`batch`]es, which a task, the [`sender`], takes to
//! the primary. Each record's [`receipt`] resolves when its batch is answered.

mod batch;
mod buffer;
mod receipt;
mod sender;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use self::buffer::Buffer;
pub use self::receipt::Receipt;
use self::sender::Sender;
use crate::Result;
use crate::target::Target;

/// The settings of a [`Producer`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[must_use]
pub struct ProducerOptions {
    buffer_bytes: usize,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self { buffer_bytes: 32 << 20 }
    }
}

impl ProducerOptions {
    /// How many bytes of records may await their outcomes before [`Producer::send`] waits. 32 MiB by default.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes }
    }
}

/// Stores records in one partition, each once and in the order of [`send`](Self::send), also across
/// failovers. It sends them in batches, of which many are in flight. Other writers' records may fall between.
///
/// The first record that fails ends the producer, and all later ones fail too. So the partition has the
/// records up to some point, and none after it. A record fails when the cluster refuses it, or has not
/// taken it by the client's deadline.
///
/// If it is dropped, the records that it has are still sent.
pub struct Producer {
    buffer: Arc<Buffer>,
    last: Option<Receipt>,
    sender: JoinHandle<()>,
}

impl Producer {
    pub(crate) fn start(target: Target, timeout: Duration, options: ProducerOptions) -> Self {
        let buffer = Arc::new(Buffer::new(options.buffer_bytes));
        let sender = tokio::spawn(Sender::new(target, timeout, Arc::clone(&buffer)).run());
        Self { buffer, last: None, sender }
    }

    /// Takes a record, and waits only while the buffer is full. The receipt gives its outcome, and may be
    /// dropped. After an error or a cancellation the record is not stored.
    pub async fn send(&mut self, record: impl AsRef<[u8]>) -> Result<Receipt> {
        let receipt = self.buffer.add(record.as_ref()).await?;
        Ok(self.last.insert(receipt).clone())
    }

    /// Waits until all records so far are stored. Otherwise it gives the error of the first that is not.
    pub async fn flush(&mut self) -> Result<()> {
        match self.last.clone() {
            Some(last) => {
                last.await.map(drop).map_err(|error| self.buffer.failure().unwrap_or(error))
            }
            None => Ok(()),
        }
    }

    /// Flushes, and ends the producer's session.
    pub async fn close(mut self) -> Result<()> {
        self.buffer.close();
        let flushed = self.flush().await;
        drop((&mut self.sender).await);
        flushed
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.buffer.close();
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Producer").finish_non_exhaustive()
    }
}
