//! The value that stands for writes on their way to the medium.

use super::barrier_table::BarrierId;
use crate::{IoError, Priority, Proof};

/// A set of writes to be proven together. Each joins through [`Command::under`] as it is
/// submitted, so none can be left out afterwards.
///
/// Hand it to [`Queue::prove`] until that gives a verdict, or to [`Queue::abandon`].
///
/// [`Command::under`]: crate::Command::under
/// [`Queue::prove`]: crate::Queue::prove
/// [`Queue::abandon`]: crate::Queue::abandon
#[derive(Debug)]
#[must_use = "writes are not known to be durable until their barrier is proven"]
pub struct Barrier {
    pub(super) id: BarrierId,
    pub(super) priority: Priority,
}

/// What is known of a barrier. There is no fourth case, so this enum is exhaustive.
#[derive(Debug)]
#[must_use]
pub enum Verdict {
    /// Nothing yet: poll the queue, and ask again.
    Pending(Barrier),
    /// Every write under it is durable.
    Proven(Proof),
    /// One of its writes failed, or may have been lost from the cache.
    Failed(IoError),
}
