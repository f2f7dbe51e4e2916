//! Why a key, or the lack of one, does not open something.

/// What is wrong with the key for a store or a backup. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// It is encrypted, and the options have no key.
    #[error("it is encrypted, and its key is missing; it is untouched; give the key")]
    Missing,
    /// It is encrypted under another key.
    #[error("it is encrypted, and this is the wrong key; it is untouched; give the right key")]
    Wrong,
    /// The options have a key, and what would be appended would be in clear all the same.
    #[error(
        "a key was given, but the store is not encrypted; it is untouched; leave the key out, or \
         encrypt a copy by restoring a backup of it with the key"
    )]
    NotEncrypted,
}
