//! What makes a queue one of several that share a device, each with a part of its own.

use std::sync::Arc;

use super::cache::Cache;
use super::device::{Device, PartLock};
use crate::{Extent, Geometry};

/// All of it passes on to the queues that are added to this one.
#[derive(Clone)]
pub(super) struct Sharing {
    /// The shape of the device, as its back end knows it.
    pub(super) whole: Geometry,
    /// Set if the queue's proofs do not depend on what other parts do to the device's cache.
    pub(super) own_cache: Option<Cache>,
    /// Set if the queue came from an open one, so that the back end's lock does not part the two.
    pub(super) lock: Option<Arc<PartLock>>,
    /// The slice that the queue is narrowed to, with the name and the claim of that slice.
    pub(super) slice: Option<(Extent, Arc<Device>)>,
}

impl Sharing {
    /// A part must not wait for the owner of another, which may not be polling, nor rely on
    /// hearing of its failed flush, which it cannot from another process. Without a volatile cache
    /// there is no need. With FUA, the part keeps its writes out of the cache. That leaves a cache
    /// that only a flush can empty, where the queues of one process go on sharing one [`Cache`].
    pub(super) fn new(whole: Geometry, cache: &Cache) -> Self {
        let is_independent = !whole.volatile_cache || whole.native_fua;
        Self {
            whole,
            own_cache: is_independent.then(|| cache.for_a_part()),
            lock: None,
            slice: None,
        }
    }
}
