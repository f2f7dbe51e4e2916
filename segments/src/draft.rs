//! Nothing is published, and nothing released, without proof.

use std::ops::Range;

use barelog_nvme::{Address, Extent, Proof};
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

/// The extents that a checkpoint is about to name for the first time.
#[derive(Debug, Default)]
pub struct Draft {
    named: Usage,
    /// Bytes that an earlier process proved, as a watermark in the WAL attests.
    attested: Usage,
}

/// A draft of which every byte is on the medium. Only [`Draft::prove`] makes one, and writing a
/// superblock takes one.
#[derive(Debug)]
pub struct Proven(());

/// Bytes that a draft names and no proof covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unproven(pub Extent);

impl Draft {
    /// Adds a place that the checkpoint will name.
    pub fn name(&mut self, place: &Place) {
        self.named.add_place(place);
    }

    /// All that it names so far.
    pub fn named(&self) -> &Usage {
        &self.named
    }

    /// Accepts a place without a proof, because a watermark on the medium says that it had one.
    pub fn attest(&mut self, place: &Place) {
        self.attested.add_place(place);
    }

    /// Checks that the proofs cover all that is named.
    pub fn prove<'a>(
        self,
        proofs: impl IntoIterator<Item = &'a Proof>,
    ) -> Result<Proven, Unproven> {
        let mut covered = self.attested;
        proofs.into_iter().flat_map(Proof::extents).for_each(|&extent| covered.add(extent));
        self.named.beyond(&covered).next().map_or(Ok(Proven(())), |gap| Err(Unproven(gap)))
    }
}
