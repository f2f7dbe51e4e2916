//! RocksDB's synced writes, with its tables and its store on one file system that loses power.

use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use super::journal::{Fates, Journal, Moment};
use crate::support::disk::{Disk, Mount, make_ext4};
use crate::support::*;

const SECTOR_SIZE: usize = 4096;

/// A thread of the checker, how many batches it had written, and when.
type Acknowledgement = (usize, u64, Moment);

fn checker(command: &str, mount: &Mount) -> Command {
    let mut checker = Command::new(plug_in::built("checker"));
    checker.arg(command).arg(mount.path("store")).arg(mount.path("db"));
    checker
}

fn write(mount: &Mount, log: &Path, count: usize) -> Vec<Acknowledgement> {
    let mut writer = Running::start(checker("write", mount).arg("1").arg(log));
    let parse = |line: String| {
        let numbers: Vec<usize> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        (numbers[0], numbers[1] as u64, Moment(numbers[2]))
    };
    (0..count).map(|_| parse(writer.line())).collect()
}

fn cut_the_power(seed: u64, cuts: usize, fates: &mut Fates) {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(seed));
    let _memory = Mount::new("tmpfs", "rw", "none", folder.path("memory"));
    let (image, log) = (folder.blank("memory/image", 96 * MIB), folder.path("memory/log"));
    make_ext4(&image);
    let before = fs::read(&image).unwrap();
    let acknowledgements = {
        let disk = Disk::logging(&image, SECTOR_SIZE, &log);
        let mount = Mount::new("ext4", "rw", &disk.device, folder.path("m"));
        // The second run begins with a recovery from the kill that ends the first.
        [write(&mount, &log, 1500), write(&mount, &log, 1000)].concat()
    };
    let journal = Journal::read(&log);
    let (first, last) = (acknowledgements[0].2, acknowledgements.last().unwrap().2);
    let mut writes = journal.after_writes();
    writes.retain(|moment| (first..=last).contains(moment));
    let mut state = before.clone();
    for cut in 0..cuts {
        // A promise is weakest just as it is made, if nothing lands that was not flushed.
        let (moment, chance) = match cut % 2 {
            0 => (random.choice(&acknowledgements).unwrap().2, None),
            _ => (*random.choice(&writes).unwrap(), Some(&mut random)),
        };
        state.copy_from_slice(&before);
        journal.cut(&mut state, moment, SECTOR_SIZE, chance, fates);
        fs::remove_file(&image).unwrap();
        fs::write(&image, &state).unwrap();
        let mount = Mount::new("ext4", "rw", &image, folder.path("m"));
        let mut counts = [0; 4];
        for &(thread, count, _) in acknowledgements.iter().filter(|&&(.., at)| at <= moment) {
            counts[thread] = count;
        }
        let run = Run::of(checker("check", &mount).args(counts.map(|count| count.to_string())), "");
        assert_eq!(run.status, Some(0), "seed {seed}, cut at {moment:?}: {}", run.stderr);
    }
}

fn campaign(seeds: u64, cuts_each: usize) {
    let mut fates = Fates::default();
    (0..seeds).for_each(|seed| cut_the_power(seed, cuts_each, &mut fates));
    eprintln!("{fates:?}");
    assert!(fates.landed > 0 && fates.lost > 0 && fates.torn > 0);
}

#[test]
#[ignore = "needs root, FUSE, a loop device and the RocksDB plug-in"]
fn power_cuts_lose_no_synced_write() {
    campaign(1, 24);
}

#[test]
#[ignore = "takes minutes, and needs root, FUSE, a loop device and the RocksDB plug-in"]
fn soak_power_cuts_lose_no_synced_write() {
    campaign(4, 50);
}
