//! Turns a failure into a message and an exit status.

use std::process::ExitCode;

use barelog::slices::SliceError;
use barelog::{BackupError, Error, KeyError, OpenError, Part, Status};

use crate::output;
use crate::stop::Stop;

const FAILED: u8 = 1;
const DAMAGED: u8 = 3;
/// What a shell reports of a program that SIGPIPE ended.
const ENDED_BY_PIPE: u8 = 141;

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    let status = match error.downcast_ref() {
        Some(Stop::ClosedPipe) => return ExitCode::SUCCESS,
        Some(Stop::CutOffByPipe) => return ENDED_BY_PIPE.into(),
        Some(Stop::Damage) => DAMAGED,
        None if error.downcast_ref().is_some_and(is_damage) => DAMAGED,
        None => FAILED,
    };
    let parts: Vec<_> = error
        .chain()
        .map(|part| part.downcast_ref().map_or_else(|| part.to_string(), explain))
        .collect();
    output::note(parts.join(": "));
    status.into()
}

fn is_damage(error: &Error) -> bool {
    match error {
        Error::CheckpointFailed(cause) => is_damage(cause),
        Error::Open(cause) => {
            matches!(**cause, OpenError::Slice { error: SliceError::Damaged, .. })
        }
        Error::Backup(error) => matches!(error.without_name(), BackupError::Damaged { .. }),
        _ => matches!(error, Error::Damaged(_)),
    }
}

/// The library's remedies are for a program. These are for someone at a shell.
fn explain(error: &Error) -> String {
    match error {
        Error::Blank => "it is blank, not a barelog store; make one with `barelog create`".into(),
        Error::NotAStore => "it is not a barelog store and holds other data, which is untouched; \
             check the path, or destroy that data with `barelog create --force`"
            .into(),
        Error::AlreadyAStore => "it already holds a barelog store, which is untouched; \
             to destroy that and start again, add --force"
            .into(),
        Error::UnfinishedRestore => "a restore or a salvage onto it did not finish, so it holds no store; \
             its source is untouched; run `barelog restore` or `barelog salvage` again, or start afresh with `barelog create --force`"
            .into(),
        Error::ReadOnlyFormat { device, features, .. } => format!(
            "{device:?}: the store has features ({features:#x}) that this release can only read, and is \
             untouched; `barelog read` and `barelog backup` work; to write, upgrade barelog"
        ),
        Error::Key(KeyError::Missing) => format!("{error} with --key-file"),
        Error::Backup(cause) if matches!(cause.without_name(), BackupError::Key(KeyError::Missing)) => {
            format!("{error} with --key-file")
        }
        Error::StaleHandle => {
            "the partition was deleted or replaced meanwhile; `barelog info` lists those that exist".into()
        }
        Error::NoSuchPartition(_) => format!("{error}; `barelog info` lists those that exist"),
        Error::Trimmed { first, .. } => format!("{error}; use --from {first}, or leave it out"),
        Error::Full => "the store is full, and what it holds is safe; make room with `barelog trim` \
             or `barelog delete`, free space in its file system, or raise its cap with `barelog grow`"
            .into(),
        Error::Damaged(damage) if damage.part == Part::Lost => match &damage.records {
            Some((_, offsets)) => format!("{error}; go on with --from {}", offsets.end),
            None => error.to_string(),
        },
        Error::Unknown(cause) | Error::Halted(cause) if cause.status == Status::Unlinked => {
            format!("{cause}; what it held is lost, so restore a backup")
        }
        Error::NotStored(cause) => format!("{cause}; it is safe to try again"),
        Error::Unknown(cause) => {
            format!(
                "{cause}; what was acknowledged is safe; `barelog checkpoint` settles the outcome, and `barelog info` shows it"
            )
        }
        Error::Halted(cause) => {
            format!("{cause}; what was acknowledged is safe; check the device and try again")
        }
        _ => error.to_string(),
    }
}
