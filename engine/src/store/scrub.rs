//! The scrub of a store that is in use.

use super::Store;
use crate::{Error, Result, Scrub};

impl Store {
    /// Reads all records and both copies of all metadata from the device, checks them, and has
    /// lost copies written again. It goes on past damage, which is in the report.
    ///
    /// The store's own thread does this, at the [scrub's rate](crate::Options::scrub_rate), and
    /// this one waits. [`Options::scrub_interval`](crate::Options::scrub_interval) has it done
    /// periodically instead.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = barelog::Store::create(folder.path().join("log"), Default::default())?;
    /// store.partition("orders")?.writer().append(b"one espresso")?.wait()?;
    /// let scrub = store.scrub()?;
    /// assert_eq!((scrub.records, scrub.damage.len()), (1, 0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scrub(&self) -> Result<Scrub> {
        self.request(|core| Ok(core.scrub()))?.wait()?;
        self.last_scrub()?.ok_or(Error::Closed)
    }

    /// Like [`scrub`](Self::scrub), for any executor.
    pub async fn scrub_async(&self) -> Result<Scrub> {
        self.scrub_at_async(0).await
    }

    /// Like [`scrub_async`](Self::scrub_async), but it reads this fast if the store's own rate is lower.
    #[doc(hidden)]
    pub async fn scrub_at_async(&self, bytes_per_second: u64) -> Result<Scrub> {
        self.request(|core| Ok(core.scrub_at(bytes_per_second)))?.await?;
        self.last_scrub()?.ok_or(Error::Closed)
    }

    /// The report of the last scrub that has finished since the open, if any.
    pub fn last_scrub(&self) -> Result<Option<Scrub>> {
        self.with_core(|core| Ok(core.last_scrub().cloned()))
    }
}
