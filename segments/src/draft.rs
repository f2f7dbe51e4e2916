//! Nothing is published, and nothing released, without proof.

use barelog_nvme::{Extent, Proof};

use crate::{Place, Usage};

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
