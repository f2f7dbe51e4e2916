//! What can go wrong with a controller as a whole.

use std::io;
use std::time::Duration;

use crate::{NvmeStatus, OpenError};

/// Each text goes on from "the controller".
#[derive(Debug, thiserror::Error)]
pub(crate) enum ControllerError {
    #[error("is gone: its registers read as all ones")]
    Removed,
    #[error("reports a fatal status")]
    Fatal,
    #[error("reports a persistent internal error")]
    InternalError,
    #[error("has had a PCI Express error that could not be corrected")]
    LinkError,
    #[error("is being unbound or removed")]
    Requested,
    #[error("stopped by itself")]
    NotReady,
    #[error("did not {what} within {limit:?}")]
    Late { what: &'static str, limit: Duration },
    #[error("did not complete a command in time")]
    Stalled,
    #[error("completed the command {0:#06x}, which it did not have")]
    UnknownCommand(u16),
    #[error("refused to {command}: {status}")]
    Refused { command: &'static str, status: NvmeStatus },
    #[error("refused to delete a queue")]
    KeepsQueue,
    #[error("refused the shadow doorbells that it offers")]
    NoShadow,
    #[error(
        "came back from a reset or a firmware activation with another identity or other limits"
    )]
    Changed,
    #[error("{0}, which this driver does not support")]
    Unsupported(String),
    #[error("has no memory for its queues: {0}")]
    Memory(#[from] io::Error),
}

impl ControllerError {
    /// Whether the controller's state is now unknown.
    pub(super) fn needs_reset(&self) -> bool {
        !matches!(self, Self::Refused { .. } | Self::Unsupported(_) | Self::Memory(_))
    }

    pub(crate) fn into_open_error(self, name: &str) -> OpenError {
        let remedy = match self {
            Self::Memory(error) => {
                return OpenError::system(format!("make queues on {name}"), error);
            }
            Self::Unsupported(_) | Self::Refused { .. } => "use it through the kernel's driver",
            Self::Removed => "check that it is still attached",
            _ => "open it again, and if that fails cycle its power",
        };
        OpenError::unsupported(format!("the controller {name} {self}"), remedy)
    }
}
