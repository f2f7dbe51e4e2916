//! What an index lists.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Generation, Offset, Place, Timestamp};

/// A run of one partition's frames. Its records end where those of the next span begin, whatever
/// its frames hold beyond that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The offset of the first record.
    pub first_offset: Offset,
    /// The time of the first record.
    pub timestamp: Timestamp,
    /// What its frames' headers must say.
    pub generation: Generation,
    /// Where it is.
    pub place: Place,
    /// How many bytes more its frames would take if none were compressed.
    pub saved: u32,
}

/// One varint for a number and for what compression has saved, which lies above its 64 bits. With
/// nothing saved it is the number's own varint, so a store without compression keeps its format.
pub(crate) fn widen(number: u64, saved: u64) -> u128 {
    u128::from(saved) << 64 | u128::from(number)
}

/// Undoes [`widen`].
pub(crate) fn split(wide: u128) -> (u64, u64) {
    (wide as u64, (wide >> 64) as u64)
}

// The order of the fields here is part of the format.
impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { first_offset, timestamp, generation, place, saved } = self;
        (widen(first_offset.0, (*saved).into()), timestamp, generation, place).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (wide, timestamp, generation, place) = Deserialize::deserialize(deserializer)?;
        let (first_offset, saved) = split(wide);
        let saved = saved.try_into().map_err(serde::de::Error::custom)?;
        Ok(Self { first_offset: Offset(first_offset), timestamp, generation, place, saved })
    }
}
