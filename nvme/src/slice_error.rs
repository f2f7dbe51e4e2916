//! Why a slice, or a device that has slices, is refused.

use crate::Extent;

/// The cause in an [`OpenError::Slice`](crate::OpenError::Slice). No slice has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SliceError {
    /// The whole device was to be used, and it has a slice table.
    #[error(
        "it is divided into slices, and is untouched; name one as slice://NAME@DEVICE \
         (`barelog slice list` shows them), or give them up with `barelog slice remove --all`"
    )]
    Sliced,
    /// The device has no slice table.
    #[error("it has no slices, and is untouched; make some with `barelog slice create`")]
    NotSliced,
    /// The table has no slice of this name.
    #[error("it has no slice named {0:?}; `barelog slice list` shows those that exist")]
    NotFound(String),
    /// A slice was to be made under a name that one has.
    #[error("the name {0:?} is taken by another slice, and nothing is changed; choose another")]
    Exists(String),
    /// A new slice would lie on another.
    #[error(
        "the new slice would overlap the slice {name:?} at {extent}, so nothing is changed; \
         choose another start or a smaller size, or remove that slice"
    )]
    #[non_exhaustive]
    Overlap {
        /// The slice that is in the way.
        name: String,
        /// Where that slice lies.
        extent: Extent,
    },
    /// The new slices do not fit.
    #[error(
        "there is no room for a slice of {size} bytes, since at most {free} are free in one piece, \
         so nothing is changed; ask for fewer or smaller slices, remove one, or enlarge the device"
    )]
    #[non_exhaustive]
    NoRoom {
        /// The size of the slice that does not fit.
        size: u64,
        /// The largest range that is left for it.
        free: u64,
    },
    /// Slices were to be made on a device that holds something else.
    #[error(
        "it holds a store or other data, which is untouched; to destroy that and make slices, \
         add --force, or the option to overwrite"
    )]
    DeviceNotBlank,
    /// A slice that holds something was to be removed.
    #[error(
        "the slice {0:?} holds a store or other data, so nothing is removed; to destroy that, \
         add --force, or the option to overwrite"
    )]
    NotBlank(String),
    /// A slice was given where its device is needed.
    #[error("it is a slice, and cannot have slices; name the whole device")]
    Nested,
    /// A name, a size or a start breaks a rule. The text has the rule.
    #[error("{0}; nothing is changed")]
    Invalid(String),
    /// The device ends before the slice does.
    #[error(
        "the slice {name:?} ends at byte {end}, and the device has only {size} bytes; it is \
         untouched; copy the device again, whole"
    )]
    #[non_exhaustive]
    CutShort {
        /// The slice.
        name: String,
        /// The address after its last byte.
        end: u64,
        /// The device's size.
        size: u64,
    },
    /// Neither copy of the table is intact.
    #[error(
        "both copies of its slice table are damaged, and it is untouched; copy each store out by \
         its slice's start and size, or give all up with `barelog slice remove --all --force`"
    )]
    Damaged,
    /// A later release wrote the table.
    #[error(
        "its slice table has a newer format (version {0}) than this release reads, and is \
         untouched; upgrade barelog"
    )]
    NewerFormat(u32),
}
