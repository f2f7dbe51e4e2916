//! The engine's own structures on the device. `docs/format.md` describes them all.
//!
//! postcard writes no names. So in every type that derives `Serialize`, here, in a backup's items
//! and in the crates below, the order and types of the fields and the order of the variants *are*
//! the format: a change to them needs a feature flag or a new version.

pub(crate) mod catalog;
pub(crate) mod entry;
pub(crate) mod features;
pub(crate) mod superblock;

use serde::Serialize;

/// The first bytes of a backup, in every version.
pub(crate) const BACKUP_MAGIC: [u8; 8] = *b"barelbak";

/// Adds a value to the end of `target`, in postcard's wire format.
pub(crate) fn encode(target: &mut impl Extend<u8>, value: &impl Serialize) {
    struct Borrowed<'a, T>(&'a mut T);

    impl<T: Extend<u8>> Extend<u8> for Borrowed<'_, T> {
        fn extend<I: IntoIterator<Item = u8>>(&mut self, bytes: I) {
            self.0.extend(bytes);
        }
    }

    postcard::to_extend(value, Borrowed(target)).expect("every sequence here has a known length");
}
