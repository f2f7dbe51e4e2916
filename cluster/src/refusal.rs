//! Why a request was not done, and whether that is certain.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::NodeId;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reason {
    NotPrimary {
        primary: Option<NodeId>,
    },
    Unavailable,
    Busy,
    Full,
    WrongOffset {
        next: u64,
    },
    OutOfRange {
        next: u64,
    },
    Conflict,
    NoPartition,
    NoRecord,
    NoPosition,
    NoRoute,
    Trimmed {
        first: u64,
    },
    BadRequest,
    BadMethod,
    Unauthorized,
    Forbidden,
    TooSlow,
    TooLarge,
    Damaged,
    NoAnswer,
    SessionGone,
    // Only a request of version 2 gets these.
    WrongPartition,
    WrongPosition {
        position: Option<u64>,
    },
    /// No replica has the records before `next`. A node of version 1 is told `Damaged`.
    Lost {
        next: u64,
    },
}

impl Reason {
    pub(crate) fn because(self, message: impl fmt::Display) -> Refusal {
        Refusal { reason: self, message: message.to_string() }
    }

    /// If not, the request has stored nothing and never will.
    pub(crate) fn is_unknown(self) -> bool {
        matches!(self, Self::NoAnswer | Self::SessionGone)
    }

    /// Whether the refusal is this node's alone, so that another may do better.
    pub(crate) fn is_local(self) -> bool {
        matches!(self, Self::NotPrimary { .. } | Self::Unavailable)
    }
}

impl Refusal {
    pub(crate) fn not_primary(primary: Option<NodeId>) -> Self {
        Reason::NotPrimary { primary }.because(match primary {
            Some(node) => format!("not stored: ask another node; the primary may be node {node}"),
            None => {
                "not stored: ask another node; this one knows of no primary with a quorum".into()
            }
        })
    }

    pub(crate) fn unavailable(cause: impl fmt::Display) -> Self {
        Reason::Unavailable.because(format_args!("not stored: ask another node; {cause}"))
    }

    /// The refusal as a node of this version understands it.
    pub(crate) fn for_version(self, version: Version) -> Self {
        match self.reason {
            Reason::Lost { .. } if version == Version::FIRST => {
                Reason::Damaged.because(self.message)
            }
            _ => self,
        }
    }

    pub(crate) fn full() -> Self {
        Reason::Full.because("not stored: a member's store has no room for this; trim or delete partitions, or give it more space")
    }

    pub(crate) fn wrong_group() -> Self {
        Reason::BadRequest.because("the write is for another kind of group")
    }

    pub(crate) fn session_gone() -> Self {
        Reason::SessionGone.because(
            "the session has ended or has gone on to a higher number. This attempt stored nothing; \
             if it was a retry, the outcome of the first is unknown, so read to find out",
        )
    }

    pub(crate) fn no_answer(cause: impl fmt::Display) -> Self {
        Reason::NoAnswer.because(format_args!(
            "the outcome is unknown: {cause}; retry in the same session, or read to find out"
        ))
    }
}
