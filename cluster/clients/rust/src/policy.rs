//! How long a partition keeps its records, and how it stores them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A partition's limits and compression. By default it keeps everything, as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// Older records are dropped. It counts in whole milliseconds.
    #[serde(rename = "max_age_ms", with = "milliseconds")]
    pub max_age: Option<Duration>,
    /// The oldest records are dropped while the others have this many bytes.
    pub max_bytes: Option<u64>,
    /// How each node stores new records.
    pub compression: Compression,
}

/// A way to compress records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// Records are stored as they are.
    #[default]
    None,
    /// The faster.
    Lz4,
    /// The smaller.
    Zstd,
    /// One that a later server has, and this client cannot set.
    #[serde(other)]
    Other,
}

impl Policy {
    /// Drops records that are older, to the millisecond.
    #[must_use]
    pub fn max_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Drops the oldest records while the others have this many bytes.
    #[must_use]
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Compresses the records that are appended from now on.
    #[must_use]
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }
}

mod milliseconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        age: &Option<Duration>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        age.map(|age| u64::try_from(age.as_millis()).unwrap_or(u64::MAX)).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        Ok(Option::deserialize(from)?.map(Duration::from_millis))
    }
}
