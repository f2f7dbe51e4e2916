//! What an index lists.

use serde::{Deserialize, Serialize};

use crate::{Generation, Offset, Place, Timestamp};

/// A run of one partition's frames. Its records end where those of the next span begin, whatever
/// its frames hold beyond that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    // The order of the fields is part of the format.
    /// The offset of the first record.
    pub first_offset: Offset,
    /// The time of the first record.
    pub timestamp: Timestamp,
    /// What its frames' headers must say.
    pub generation: Generation,
    /// Where it is.
    pub place: Place,
}
