//! The value that stands for writes that are durable.

use smallvec::SmallVec;

use crate::Extent;

pub(super) type Covered = SmallVec<[Extent; 4]>;

/// Evidence that writes are on the medium. Only [`Queue::prove`](crate::Queue::prove) makes one.
#[derive(Debug)]
pub struct Proof {
    pub(super) covered: Covered,
}

impl Proof {
    /// What the proven writes wrote.
    pub fn extents(&self) -> &[Extent] {
        &self.covered
    }
}
