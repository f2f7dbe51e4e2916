//! The ends of a command that have an exit status of their own.

use std::{error, fmt};

#[derive(Debug)]
pub(crate) enum Stop {
    /// Nobody reads standard output any more, and printing was all that was left to do.
    ClosedPipe,
    /// The same, but work was left undone.
    CutOffByPipe,
    /// Damage was found, and has been listed.
    Damage,
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ClosedPipe | Self::CutOffByPipe => "standard output was closed",
            Self::Damage => "damage was found",
        })
    }
}

impl error::Error for Stop {}
