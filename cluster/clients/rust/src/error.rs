//! What can go wrong, and whether a write may have happened all the same.

use std::fmt;

use serde::Deserialize;

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// A call's failure. Ask [`is_unknown`](Self::is_unknown) before you act on a write's.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    unknown: bool,
    lost_until: Option<u64>,
    message: String,
}

/// Why a call failed. A write's outcome is a matter apart: see [`Error::is_unknown`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The roster, an option or an argument is not valid.
    Invalid,
    /// No node answered before the deadline.
    Unreachable,
    /// Nodes answered, but none served the call before the deadline.
    Unavailable,
    /// The cluster had too much to do, up to the deadline.
    Busy,
    /// A write was sent, and no word of its outcome came back.
    NoAnswer,
    /// The session of an append ended before its outcome was learnt.
    SessionGone,
    /// A conditional append would not have got the offset that it asked for.
    WrongOffset {
        /// The partition's next offset.
        next_offset: u64,
    },
    /// A position or a trim lies past the end.
    OutOfRange {
        /// The partition's next offset.
        next_offset: u64,
    },
    /// The record is gone.
    Trimmed {
        /// The first offset that is kept.
        first_offset: u64,
    },
    /// There is no partition of that name.
    NoPartition,
    /// No record has that offset yet.
    NoRecord,
    /// The consumer has no position.
    NoPosition,
    /// The cluster's state does not allow it, and the message says why.
    Conflict,
    /// A node that has the partition is out of space.
    Full,
    /// The record or the batch is over the server's limit.
    TooLarge,
    /// The primary cannot read its copy, and has got none from another node.
    Damaged,
    /// The token is missing or wrong.
    Unauthorized,
    /// TLS failed with every node, as it does when their certificates are not trusted.
    Tls,
    /// The answer is not one that a barelog server gives.
    Protocol,
    /// A refusal for which this version has no kind.
    Other,
    /// The partition with that id was deleted.
    WrongPartition,
    /// A consumer's position is not the expected one.
    WrongPosition {
        /// The one that it has.
        position: Option<u64>,
    },
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, unknown: false, lost_until: None, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unknown_if(self, unknown: bool) -> Self {
        Self { unknown, ..self }
    }

    /// The error of what cannot be done after this has failed.
    pub(crate) fn consequence(&self) -> Self {
        Self::new(self.kind, format!("an earlier record has failed: {}", self.message))
    }

    /// Whether the cluster may serve the same call later, with nothing changed by the caller.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Unreachable | ErrorKind::Unavailable | ErrorKind::Busy | ErrorKind::NoAnswer
        )
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// With [`ErrorKind::Damaged`], if every copy of the records is lost: the offset to read on from.
    pub fn lost_until(&self) -> Option<u64> {
        self.lost_until
    }

    /// Whether the write may have taken effect, or may yet. If not, it is *not stored*: it has
    /// changed nothing and never will, and it is safe to make it again. Never true of a read.
    pub fn is_unknown(&self) -> bool {
        self.unknown
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        if self.unknown {
            formatter.write_str(" (the write may have taken effect)")
        } else {
            Ok(())
        }
    }
}

impl std::error::Error for Error {}

/// The body of a server's error.
#[derive(Deserialize)]
pub(crate) struct Refusal {
    outcome: String,
    pub(crate) code: String,
    message: Option<String>,
    pub(crate) primary_address: Option<String>,
    next_offset: Option<u64>,
    first_offset: Option<u64>,
    position: Option<u64>,
}

impl Refusal {
    /// An outcome that this version does not know is not certain.
    pub(crate) fn is_certain(&self) -> bool {
        self.outcome == "not_stored"
    }

    pub(crate) fn into_error(self) -> Error {
        let kind = match (self.code.as_str(), self.next_offset, self.first_offset) {
            ("wrong_offset", Some(next_offset), _) => ErrorKind::WrongOffset { next_offset },
            ("out_of_range", Some(next_offset), _) => ErrorKind::OutOfRange { next_offset },
            ("trimmed", _, Some(first_offset)) => ErrorKind::Trimmed { first_offset },
            ("not_primary" | "unavailable" | "too_slow", ..) => ErrorKind::Unavailable,
            ("wrong_partition", ..) => ErrorKind::WrongPartition,
            ("wrong_position", ..) => ErrorKind::WrongPosition { position: self.position },
            ("busy", ..) => ErrorKind::Busy,
            ("no_answer", ..) => ErrorKind::NoAnswer,
            ("session_gone", ..) => ErrorKind::SessionGone,
            ("no_partition", ..) => ErrorKind::NoPartition,
            ("no_record", ..) => ErrorKind::NoRecord,
            ("no_position", ..) => ErrorKind::NoPosition,
            ("conflict", ..) => ErrorKind::Conflict,
            ("full", ..) => ErrorKind::Full,
            ("too_large", ..) => ErrorKind::TooLarge,
            ("damaged", ..) => ErrorKind::Damaged,
            ("bad_request", ..) => ErrorKind::Invalid,
            ("unauthorized" | "forbidden", ..) => ErrorKind::Unauthorized,
            _ => ErrorKind::Other,
        };
        let lost_until = self.next_offset.filter(|_| kind == ErrorKind::Damaged);
        Error { lost_until, ..Error::new(kind, self.message.unwrap_or(self.code)) }
    }
}
