//! Opens a store under a changed superblock, for the operations on a store that is not open.

use barelog_nvme::{Geometry, Queue};

use super::create::wipe_stale_mirror;
use super::{Opened, load, open_from, survey};
use crate::format::superblock::Superblock;
use crate::{Options, Recovery, Result};

/// A writable open publishes the superblock before it writes anything else, so after a crash the
/// store has all of the change or none.
pub(crate) fn open_edited(
    mut queue: Queue,
    options: &Options,
    edit: impl FnOnce(&mut Superblock, &Geometry) -> Result<()>,
) -> Result<Opened> {
    let (contents, mut recovery) = (survey(&mut queue)?, Recovery::default());
    let mut superblocks =
        load::superblocks(contents, &queue, options, &mut recovery.damaged_copies)?;
    load::check_size(superblocks.current(), &queue)?;
    let first_mirror = superblocks.current().mirrors().next();
    superblocks.edit(|superblock| edit(superblock, queue.geometry()))?;
    let edited = superblocks.current();
    if let Some(moved) = first_mirror.filter(|&old| edited.mirrors().next() != Some(old)) {
        wipe_stale_mirror(&mut queue, moved, edited)?;
    }

    open_from(queue, superblocks, recovery, options)
}
