//! Sets of bytes, for the account of used space.

use std::ops::Range;

use barelog_nvme::{Address, Extent};
use rangemap::RangeSet;

use crate::Place;

/// A set of bytes on the device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage(RangeSet<u64>);

fn range(extent: Extent) -> Range<u64> {
    extent.start.0..extent.end().0
}

fn extent(range: &Range<u64>) -> Extent {
    Extent::between(Address(range.start), Address(range.end))
}

impl Usage {
    /// Adds bytes, of which there is at least one.
    pub fn add(&mut self, extent: Extent) {
        self.0.insert(range(extent));
    }

    /// Takes bytes out, of which there is at least one.
    pub fn remove(&mut self, extent: Extent) {
        self.0.remove(range(extent));
    }

    /// Adds all of a place.
    pub fn add_place(&mut self, place: &Place) {
        place.extents().iter().for_each(|&extent| self.add(extent));
    }

    /// Whether it has no byte.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The runs of bytes, in order.
    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.0.iter().map(extent)
    }

    /// Whether any of these bytes is in the set.
    pub fn overlaps(&self, extent: Extent) -> bool {
        self.0.overlaps(&range(extent))
    }

    /// The runs of this set that `other` lacks.
    pub fn beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Extent> + 'a {
        self.0.iter().flat_map(|run| other.0.gaps(run)).map(|gap| extent(&gap))
    }
}

impl FromIterator<Extent> for Usage {
    fn from_iter<I: IntoIterator<Item = Extent>>(extents: I) -> Self {
        Self(extents.into_iter().map(range).collect())
    }
}
