//! Power cuts under a file system in which a backup, and a restored store, are renamed into place.

use std::fs;

use fastrand::Rng;

use super::journal::{Fates, Journal, Moment};
use crate::support::disk::{Disk, Mount, make_ext4};
use crate::support::*;

const SECTOR: usize = 4096;
const RANDOM_CUTS: usize = 8;

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn a_power_cut_leaves_the_old_backup_or_the_new_and_the_old_store_or_the_restored() {
    let (folder, mut random) = (Folder::with_numbers(10), Rng::with_seed(1));
    let _memory = Mount::new("tmpfs", "rw", "none", folder.path("memory"));
    let (image, log) = (folder.blank("memory/image", 32 * MIB), folder.path("memory/log"));
    make_ext4(&image);
    let before = fs::read(&image).unwrap();

    // For each of two versions: the backup's bytes, and the records, and when each was in place.
    let [(old_backup, old_records, _, begun), (new_backup, new_records, backed_up, restored)] = {
        let disk = Disk::logging(&image, SECTOR, &log);
        let _mount = Mount::new("ext4", "rw", &disk.device, folder.path("m"));
        [0, 1].map(|seed| {
            folder.feed("append s p", noise(seed, 200_000)).succeeds();
            folder.run("backup s m/b").succeeds();
            let backed_up = Moment::now(&log);
            folder.run("restore m/b m/t --force").succeeds();
            let restored = Moment::now(&log);
            (folder.read("m/b"), folder.run("read s p").stdout, backed_up, restored)
        })
    };
    let journal = Journal::read(&log);
    let mut writes = journal.after_writes();
    writes.retain(|moment| (begun..restored).contains(moment));
    random.shuffle(&mut writes);
    // A promise is weakest just as it is made, if nothing lands that was not flushed.
    let promises = [begun, backed_up, restored].map(|moment| (moment, false));
    let others = writes.into_iter().take(RANDOM_CUTS).map(|moment| (moment, true));
    for (moment, some_land) in promises.into_iter().chain(others) {
        let (mut state, chance) = (before.clone(), some_land.then_some(&mut random));
        journal.cut(&mut state, moment, SECTOR, chance, &mut Fates::default());
        // A new file each time, since the last one's loop device may not have gone yet.
        fs::remove_file(&image).unwrap();
        fs::write(&image, &state).unwrap();
        let _mount = Mount::new("ext4", "rw", &image, folder.path("m"));
        let (backup, records) = (folder.read("m/b"), folder.run("read m/t p").succeeds().stdout);
        assert!(backup == new_backup || (backup == old_backup && moment < backed_up), "{moment:?}");
        assert!(records == new_records || (records == old_records && moment < restored));
    }
}
