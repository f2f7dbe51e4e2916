//! The error of a read that meets damage which no peer can mend now.

use std::ops::Range;
use std::{fmt, io};

/// Damage that cannot be mended now, as the source of an I/O error.
#[derive(Clone, Debug)]
pub(super) struct Unmended {
    pub(super) indexes: Range<u64>,
    pub(super) cause: String,
}

impl Unmended {
    pub(super) fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    pub(super) fn error(indexes: &Range<u64>, cause: impl fmt::Display) -> io::Error {
        io::Error::other(Self { indexes: indexes.clone(), cause: cause.to_string() })
    }
}

impl fmt::Display for Unmended {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "entries {:?} are damaged, and {}", self.indexes, self.cause)
    }
}

impl std::error::Error for Unmended {}
