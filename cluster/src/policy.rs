//! What an operator sets for a partition. The encoding is stored.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How long a partition keeps its records, and how it stores them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    /// Records that are older are dropped.
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub(crate) max_age_ms: Option<NonZeroU64>,
    /// The oldest records are dropped while the others have this many bytes.
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub(crate) max_bytes: Option<NonZeroU64>,
    pub(crate) compression: Compression,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compression {
    #[default]
    None,
    Lz4,
    Zstd,
}

impl From<Compression> for barelog::Compression {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::None,
            Compression::Lz4 => Self::Lz4,
            Compression::Zstd => Self::Zstd,
        }
    }
}
