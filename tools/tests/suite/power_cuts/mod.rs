//! Power cuts, rebuilt from a real block device's log of writes and flushes.
//!
//! A workload runs once on the logging disk. Each cut then makes an image of what the disk could
//! hold at some moment, and that must open unaided with all that had been acknowledged by then.
//! The seed fixes the workload and the dice, but the kernel's timing shapes the log. Two of the three
//! partitions compress, and every third store is encrypted. On a raw device, every third is one that
//! release 0.1 wrote, and is upgraded on the way.

mod backups;
mod journal;
mod rocksdb;
mod workload;

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use barelog::slices::{self, Layout};
use barelog::{Error, Key, OpenError, Options, Store};
use fastrand::Rng;

use self::journal::{Fates, Journal, Moment};
use self::workload::{History, Start};
use crate::support::disk::{Disk, Mount, make_ext4};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Medium {
    Raw {
        sector_size: usize,
        is_sliced: bool,
    },
    /// ext4 counts on its superblock being written whole, so its disk has 4 KiB sectors.
    Ext4,
}

/// How often the cuts came to each case.
#[derive(Debug, Default)]
struct Reached {
    cuts: u64,
    before_creation: u64,
    after_growth: u64,
    after_wal_growth: u64,
    after_shrinking: u64,
    replays: u64,
    torn_tails: u64,
    unconfirmed_tails: u64,
    repaired_copies: u64,
    unflushed_writes: Fates,
}

fn prepare_raw(image: &Path, is_sliced: bool, is_old: bool) -> Start {
    let slice = || slices::create(image, &["log"], Layout::default(), Options::default()).unwrap();
    let start = if is_sliced { slice()[0].start } else { 0 };
    if !is_old {
        return Start::NewOnDevice;
    }
    let packed = include_bytes!("../../../../engine/tests/compatibility/format-1/closed.zlib");
    let store = miniz_oxide::inflate::decompress_to_vec_zlib(packed).unwrap();
    fs::File::options().write(true).open(image).unwrap().write_all_at(&store, start).unwrap();
    Start::OfFormat1
}

fn cut_the_power(medium: Medium, seed: u64, cuts: usize, reached: &mut Reached) {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(seed));
    let key = (seed % 3 == 1).then(|| Key::new(&[7; 32]));
    let options = key.into_iter().fold(Options::default(), Options::key);
    let _memory = Mount::new("tmpfs", "rw", "none", folder.path("memory"));
    let (size, sector_size) = match medium {
        Medium::Raw { sector_size, is_sliced } => {
            ((16 + usize::from(is_sliced)) * MIB, sector_size)
        }
        Medium::Ext4 => (32 * MIB, 4096),
    };
    let (image, log) = (folder.blank("memory/image", size), folder.path("memory/log"));
    let start = match medium {
        Medium::Ext4 => {
            make_ext4(&image);
            Start::NewFile
        }
        Medium::Raw { is_sliced, .. } => prepare_raw(&image, is_sliced, seed % 3 == 2),
    };
    let before = fs::read(&image).unwrap();
    // Gives the store's locator on a disk or an image, and the mount that it needs.
    let reach = |source: &Path| match medium {
        Medium::Raw { is_sliced: false, .. } => (source.display().to_string(), None),
        Medium::Raw { .. } => (format!("slice://log@{}", source.display()), None),
        Medium::Ext4 => (
            folder.path("m/s").display().to_string(),
            Some(Mount::new("ext4", "rw", source, folder.path("m"))),
        ),
    };

    let history = {
        let disk = Disk::logging(&image, sector_size, &log);
        let (path, _mount) = reach(&disk.device);
        workload::run(&path, start, &log, options.clone(), &mut random)
    };
    let journal = Journal::read(&log);
    let mut state = before.clone();
    journal.cut(&mut state, Moment::now(&log), sector_size, None, &mut Fates::default());
    assert!(state == fs::read(&image).unwrap(), "the log does not add up to the disk");

    // A promise is weakest just as it is made, if nothing lands that was not flushed.
    let (acknowledgements, writes) = (history.acknowledgements(), journal.after_writes());
    let in_creation = writes.partition_point(|&moment| moment < history.created);
    let mut plan = vec![(history.created, false), (writes[random.usize(..in_creation)], true)];
    plan.extend(history.after_growth.iter().flat_map(|&moment| [(moment, false), (moment, true)]));
    plan.extend(history.of_runs.iter().take(3).map(|&moment| (moment, false)));
    // What such a change breaks may show only once later writes are flushed.
    for &start in history.after_wal_growth.iter().chain(&history.after_shrinking) {
        let later = acknowledgements.iter().filter(|&&moment| moment >= start);
        plan.extend(
            later
                .enumerate()
                .filter(|(index, _)| [0, 1, 40].contains(index))
                .map(|(_, &moment)| (moment, false)),
        );
    }
    while plan.len() < cuts {
        plan.push(match random.u8(..3) {
            0 => (*random.choice(&acknowledgements).unwrap(), false),
            _ => (*random.choice(&writes).unwrap(), true),
        });
    }
    for (moment, some_land) in plan {
        state.copy_from_slice(&before);
        let chance = some_land.then_some(&mut random);
        journal.cut(&mut state, moment, sector_size, chance, &mut reached.unflushed_writes);
        // A new file each time, since the last one's loop device may not have gone yet.
        fs::remove_file(&image).unwrap();
        fs::write(&image, &state).unwrap();
        let (path, _mount) = reach(&image);
        if let Err(error) = check(&path, &options, &history, moment, reached) {
            panic!("{medium:?}, seed {seed}, cut at {moment:?}: {error}");
        }
        reached.cuts += 1;
        reached.after_growth += u64::from(history.after_growth.contains(&moment));
        reached.after_wal_growth += u64::from(history.after_wal_growth.contains(&moment));
        reached.after_shrinking += u64::from(history.after_shrinking.contains(&moment));
    }
}

fn check(
    path: &str,
    options: &Options,
    history: &History,
    moment: Moment,
    reached: &mut Reached,
) -> anyhow::Result<()> {
    let store = match Store::open(path, options.clone()) {
        Err(error) if moment < history.created && finds_nothing(&error) => {
            reached.before_creation += 1;
            return Ok(());
        }
        store => store?,
    };
    let recovery = store.recovery();
    reached.replays += u64::from(recovery.groups > 0);
    reached.torn_tails += u64::from(recovery.torn_tail.is_some());
    reached.unconfirmed_tails += u64::from(recovery.unconfirmed_groups > 0);
    reached.repaired_copies += u64::from(!recovery.damaged_copies.is_empty());
    history.check(&store, moment)?;
    store.partition("after")?.writer().append(&noise(0, 100_000))?.wait()?;
    store.close()?;
    let damage = barelog::verify(path, options.clone(), |_| {})?.damage;
    anyhow::ensure!(damage.is_empty(), "{damage:?}");
    Ok(())
}

fn finds_nothing(error: &Error) -> bool {
    match error {
        Error::Open(why) => matches!(**why, OpenError::NotFound(_)),
        _ => matches!(error, Error::Blank),
    }
}

fn campaign(media: &[Medium], seeds: u64, cuts_each: usize) -> Reached {
    let mut reached = Reached::default();
    for (seed, &medium) in (0..seeds).zip(media.iter().cycle()) {
        cut_the_power(medium, seed, cuts_each, &mut reached);
    }
    eprintln!("{media:?}: {reached:?}");
    let Fates { landed, lost, torn } = reached.unflushed_writes;
    assert!(reached.replays > 0 && landed > 0 && lost > 0 && torn > 0);
    reached
}

const RAW: [Medium; 4] = [
    Medium::Raw { sector_size: 512, is_sliced: false },
    Medium::Raw { sector_size: 4096, is_sliced: false },
    Medium::Raw { sector_size: 512, is_sliced: true },
    Medium::Raw { sector_size: 4096, is_sliced: true },
];

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn power_cuts_on_a_raw_device_lose_nothing_acknowledged() {
    campaign(&RAW, 3, 30);
}

#[test]
#[ignore = "needs root, FUSE and a loop device"]
fn power_cuts_under_a_growing_file_lose_nothing_acknowledged() {
    let reached = campaign(&[Medium::Ext4], 1, 50);
    assert!(
        reached.after_growth > 0 && reached.after_wal_growth > 0 && reached.after_shrinking > 0
    );
}

#[test]
#[ignore = "takes minutes, and needs root, FUSE and a loop device"]
fn soak_three_thousand_power_cuts_lose_nothing_acknowledged() {
    let raw = campaign(&RAW, 12, 150);
    let ext4 = campaign(&[Medium::Ext4], 12, 100);
    assert!(raw.before_creation > 0 && raw.torn_tails > 0 && raw.unconfirmed_tails > 0);
    assert!(ext4.before_creation > 0 && ext4.after_growth > 0 && ext4.torn_tails > 0);
}
