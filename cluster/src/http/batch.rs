//! A batch of records in JSON. It is decoded as it is parsed, so it takes no more memory than its body.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, DeserializeSeed, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;

use crate::records::Records;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    /// Each in base64.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 65536)]
    pub(super) records: Framed,
}

#[derive(Default)]
pub(super) struct Framed {
    /// Records past the limit of an append are only counted.
    pub(super) count: u64,
    /// Each record is its big-endian length and its bytes.
    pub(super) bytes: Vec<u8>,
}

impl<'de> Deserialize<'de> for Framed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Framed {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut records: A) -> Result<Self, A::Error> {
        loop {
            let next = match self.count < Records::MAX_COUNT {
                true => records.next_element_seed(Record(&mut self.bytes))?,
                false => records.next_element::<IgnoredAny>()?.map(drop),
            };
            match next {
                Some(()) => self.count += 1,
                None => return Ok(self),
            }
        }
    }
}

/// Adds one record to the bytes.
struct Record<'a>(&'a mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for Record<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Record<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a record in base64")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let start = self.0.len() + size_of::<u32>();
        self.0.resize(start, 0);
        BASE64_STANDARD
            .decode_vec(text, self.0)
            .map_err(|error| E::custom(format_args!("a record is not base64: {error}")))?;
        let length = (self.0.len() - start) as u32;
        self.0[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }
}
