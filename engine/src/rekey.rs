//! Changes the key of an encrypted store.

use barelog_nvme::{Address, Queue};

use crate::format::superblock::Found;
use crate::open::{Contents, open_edited, read_superblock, survey, wipe_stale_mirror};
use crate::polled::Core;
use crate::{Device, Error, Key, KeyError, Options, Result};

/// Has `new` open an encrypted store in the place of the [key](Options::key) in the options. The
/// store must not be open, and is left closed. No record is rewritten, and earlier backups keep the
/// old key.
///
/// After a crash at least one of the two keys opens the store, with all its records. Call this
/// again then: it finishes the change, and is no error if that is complete.
///
/// ```
/// use barelog::{Key, Options, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// # let (old, new) = (Key::new(&[1; 32]), Key::new(&[2; 32]));
/// Store::create(&path, Options::default().key(old.clone()))?.close()?;
/// barelog::rekey(&path, new.clone(), Options::default().key(old))?;
/// Store::open(&path, Options::default().key(new))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn rekey(device: impl Into<Device>, new: Key, options: Options) -> Result<()> {
    if options.device.read_only {
        return Err(Error::ReadOnly);
    }
    device.into().with(|device| {
        let mut queue = device.open(&options)?;
        let options = match opens_with(&mut queue, &new)? {
            true => options.key(new.clone()),
            false => options,
        };
        let opened = open_edited(queue, &options, |superblock, _| {
            superblock.key =
                Some(superblock.key.as_ref().ok_or(KeyError::NotEncrypted)?.rewrap(&new));
            Ok(())
        })?;
        let mut core = Core::new(opened)?;
        core.finish()?;
        let (store, mirrors) =
            (core.current_checkpoint().superblocks.current().clone(), core.mirrors().to_vec());
        // A compaction that could not shorten the file has left these.
        for address in store.mirrors().filter(|address| address.0 >= store.size) {
            wipe_stale_mirror(core.queue(), address, &store)?;
        }
        check_mirrors(core.queue(), &mirrors, &new)
    })
}

/// Whether a copy of the superblock has this key already.
fn opens_with(queue: &mut Queue, key: &Key) -> Result<bool> {
    let Contents::Store(copies) = survey(queue)? else { return Ok(false) };
    Ok(copies
        .into_iter()
        .any(|copy| matches!(copy, Found::Locked(..)) && copy.unlock(Some(key)).is_ok()))
}

/// A mirror whose write failed is only a warning elsewhere. Here it would keep the old key alive.
fn check_mirrors(queue: &mut Queue, mirrors: &[Address], key: &Key) -> Result<()> {
    for &address in mirrors {
        let found = read_superblock(queue, address).map(|found| found.unlock(Some(key)));
        if !matches!(found, Ok(Ok(Found::Valid(_)))) {
            return Err(Error::Unsuitable(format!(
                "the store has the new key, but the mirror of its superblock at byte {} may still have \
                 the old one; check the device, and change the key again",
                address.0
            )));
        }
    }
    Ok(())
}
