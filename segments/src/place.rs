//! Where a run of bytes lies.

use std::ops::Range;

use barelog_nvme::{Address, Extent, Extents};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// No device is larger, so sums of addresses and lengths from a device cannot overflow.
const LAST_ADDRESS: u64 = 1 << 62;
/// More than any body, span or blob, so a damaged length cannot ask for much memory.
pub(crate) const LONGEST: u64 = 128 << 20;

const SMALLEST_BLOCK: u64 = 4096;

/// The extents that hold a run of bytes, in order: one, unless space is fragmented.
///
/// It may begin and end anywhere, since small things share blocks. Where one extent ends and the
/// next begins, both are on a block boundary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place(pub(crate) Extents);

impl Place {
    /// The extents; at least one, and none empty.
    pub fn extents(&self) -> &[Extent] {
        &self.0
    }

    /// The address of the first byte.
    pub fn start(&self) -> Address {
        self.0[0].start
    }

    /// How many bytes.
    pub fn length(&self) -> usize {
        self.0.iter().map(|extent| extent.length as usize).sum()
    }

    /// The extents of part of the bytes.
    pub fn parts(&self, range: Range<usize>) -> impl Iterator<Item = Extent> {
        let mut passed = 0;
        self.0.iter().filter_map(move |extent| {
            let from = (range.start as u64).saturating_sub(passed);
            let to = (range.end as u64).saturating_sub(passed).min(extent.length);
            passed += extent.length;
            (from < to).then(|| Extent::new(extent.start + from, to - from))
        })
    }

    /// The place of part of the bytes, which must not be empty.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        Self(self.parts(range).collect())
    }

    /// The address of one of the bytes.
    pub(crate) fn address_at(&self, position: usize) -> Address {
        self.parts(position..position + 1).next().map_or(self.start(), |part| part.start)
    }

    /// Whether it shares no block with other bytes, as a body never does.
    pub fn is_whole_blocks(&self, block: u64) -> bool {
        self.0.iter().all(|extent| (extent.start.0 | extent.length).is_multiple_of(block))
    }

    /// The whole blocks to read, and where in them the bytes begin.
    pub fn blocks(&self, block: u64) -> (Extents, usize) {
        let widen = |extent: &Extent| {
            let end = extent.end().0.next_multiple_of(block);
            Extent::between(Address(extent.start.0 / block * block), Address(end))
        };
        (self.0.iter().map(widen).collect(), (self.start().0 % block) as usize)
    }
}

impl From<Extent> for Place {
    /// The extent must not be empty.
    fn from(extent: Extent) -> Self {
        Self(Extents::from_buf([extent]))
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|extent| (extent.start.0, extent.length)))
    }
}

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(PlaceVisitor)
    }
}

struct PlaceVisitor;

impl<'de> Visitor<'de> for PlaceVisitor {
    type Value = Place;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list of extents")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pairs: A) -> Result<Place, A::Error> {
        let (mut extents, mut total) = (Extents::new(), 0_u64);
        while let Some((start, length)) = pairs.next_element::<(u64, u64)>()? {
            total = total.saturating_add(length);
            let aligned = |last: &Extent| (last.end().0 | start).is_multiple_of(SMALLEST_BLOCK);
            if start > LAST_ADDRESS
                || length == 0
                || total > LONGEST
                || !extents.last().is_none_or(aligned)
            {
                return Err(A::Error::custom("an impossible extent"));
            }
            extents.push(Extent::new(Address(start), length));
        }
        if extents.is_empty() { Err(A::Error::custom("no extent")) } else { Ok(Place(extents)) }
    }
}
