//! A device that is divided among several stores.

mod changes;
mod flushes;
mod refusals;

use std::sync::{Arc, Mutex};
use std::task::Poll;

use barelog::polled::{Core, Cursor, Writer};
use barelog::slices::{self, Layout, SliceError};
use barelog::{Error, OpenError, Options, Result};
use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::{Action, Address, DeviceOptions, Extent, Queue};

use crate::rig::{LARGE, SMALL, SUPERBLOCKS, mixed, orderly, record};

const MIB: u64 = 1 << 20;

fn options() -> Options {
    Options::default().wal_size(MIB)
}

fn forced() -> Options {
    options().overwrite(true)
}

fn sized(mib: u64) -> Layout {
    Layout::default().size(mib * MIB)
}

/// A further queue on the whole disk.
fn whole(disk: &Disk) -> Queue {
    disk.add_queue(&DeviceOptions::default()).unwrap()
}

/// A disk of 16 MiB with the slices `a` and `b`, of 4 MiB each.
fn sliced(config: Config) -> Disk {
    let disk = Disk::new(config);
    slices::create(whole(&disk), &["a", "b"], sized(4), options()).unwrap();
    disk
}

fn slice(disk: &Disk, name: &str) -> Result<Queue> {
    slices::open(&whole(disk), name)
}

fn names(disk: &Disk) -> Result<Vec<String>> {
    Ok(slices::list(whole(disk), options())?.into_iter().map(|slice| slice.name).collect())
}

/// A store with one partition.
struct Log {
    core: Core,
    writer: Writer,
}

impl Log {
    fn on(queue: Queue) -> Self {
        let mut core = Core::open_or_create(queue, options()).unwrap();
        let writer = core.partition("log").and_then(|log| core.writer(log)).unwrap();
        Self { core, writer }
    }

    fn in_slice(disk: &Disk, name: &str) -> Self {
        Self::on(slice(disk, name).unwrap())
    }

    fn store(&mut self, record: &[u8]) -> Result<()> {
        loop {
            match self.core.append(&self.writer, record) {
                Err(Error::Busy(_)) => self.core.poll(),
                admitted => return self.core.wait_for(&admitted?),
            }
        }
    }

    fn records(&mut self) -> Vec<Vec<u8>> {
        let log = self.core.existing_partition("log").unwrap();
        let (mut cursor, mut records) = (Cursor::new(log, ..), Vec::new());
        loop {
            match self.core.read(&mut cursor) {
                Poll::Pending => self.core.poll(),
                Poll::Ready(Some(record)) => records.push(record.unwrap().to_vec()),
                Poll::Ready(None) => return records,
            }
        }
    }
}

/// Gives the slice a closed store whose one record is the slice's name.
fn fill(disk: &Disk, name: &str) {
    let mut log = Log::in_slice(disk, name);
    log.store(name.as_bytes()).unwrap();
    log.core.close().unwrap();
}

#[track_caller]
fn assert_filled(disk: &Disk, name: &str) {
    assert_eq!(Log::in_slice(disk, name).records(), [name.as_bytes()]);
}

/// Ruins one copy of the table.
fn damage(disk: &Disk, copy: usize) {
    disk.poke(Address(SUPERBLOCKS[copy] + 4096), b"rot");
}

/// The transfers, other than reads, that `work` causes.
fn changes_during(disk: &Disk, work: impl FnOnce()) -> Vec<(Action, Extent)> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    disk.inject(move |request| {
        if request.action != Action::Read {
            log.lock().unwrap().push((request.action, request.extent));
        }
        None
    });
    work();
    disk.heal();
    std::mem::take(&mut seen.lock().unwrap())
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> SliceError {
    match &outcome {
        Err(Error::Open(why)) if let OpenError::Slice { error, .. } = &**why => error.clone(),
        _ => panic!("{outcome:?}"),
    }
}

#[test]
fn each_store_stays_in_its_slice_and_keeps_what_it_acknowledged_through_a_power_cut() {
    for seed in 0..6 {
        let mut config = Config::default();
        (config.seed, config.native_fua, config.volatile_cache) = (seed, seed % 2 == 0, seed < 4);
        let disk = sliced(config);
        let mut logs = Vec::new();
        for (name, start) in [("a", MIB), ("b", 5 * MIB)] {
            let changes = changes_during(&disk, || {
                let mut log = Log::in_slice(&disk, name);
                mixed(start..start + 20).iter().for_each(|record| log.store(record).unwrap());
                // Where slices share flushes, the next one would wait for this one's.
                while !log.core.is_idle() {
                    log.core.wait(crate::rig::SECOND);
                }
                logs.push(log);
            });
            let inside =
                |extent: &Extent| start <= extent.start.0 && extent.end().0 <= start + 4 * MIB;
            assert!(
                changes.iter().all(|(action, extent)| *action == Action::Flush || inside(extent))
            );
        }
        disk.cut_power();
        drop(logs);
        for (name, start) in [("a", MIB), ("b", 5 * MIB)] {
            assert!(Log::in_slice(&disk, name).records() == mixed(start..start + 20), "{seed}");
        }
    }
}

#[test]
fn a_full_slice_leaves_its_neighbour_alone_and_is_backed_up_and_restored_in_place() {
    let disk = sliced(orderly());
    fill(&disk, "b");
    let mut log = Log::in_slice(&disk, "a");
    let stored = (0..).take_while(|&number| log.store(&record(number, LARGE)).is_ok()).count();
    assert!(matches!(log.store(&record(0, LARGE)), Err(Error::Full)) && stored > 20);
    log.core.close().unwrap();
    assert_filled(&disk, "b");

    slices::create(whole(&disk), &["backup"], Layout::default(), options()).unwrap();
    let store = barelog::Store::open(slice(&disk, "b").unwrap(), options()).unwrap();
    store.backup(slice(&disk, "backup").unwrap(), |_| {}).unwrap();
    store.close().unwrap();
    let (backup, target) = (slice(&disk, "backup").unwrap(), slice(&disk, "a").unwrap());
    barelog::restore(backup, target, forced(), |_| {}).unwrap();
    assert_eq!(Log::in_slice(&disk, "a").records(), [b"b"]);
}

#[test]
fn slices_work_on_the_modelled_drive_even_if_it_is_lossy() {
    for lossy in [false, true] {
        let mut model = barelog_nvme::null::Model::default();
        model.lossy = lossy;
        let drive =
            barelog_nvme::null::open_modelled(64 * MIB, &model, &Default::default()).unwrap();
        let made =
            slices::create(drive.add_queue().unwrap(), &["a", "b"], Layout::default(), options());
        assert_eq!(made.unwrap().iter().map(|slice| slice.size).collect::<Vec<_>>(), [31 * MIB; 2]);
        let mut logs = ["a", "b"].map(|name| Log::on(slices::open(&drive, name).unwrap()));
        for (number, log) in (0..).zip(&mut logs) {
            log.store(&record(number, SMALL)).unwrap();
        }
        logs.into_iter().for_each(|log| log.core.close().unwrap());
        for (number, name) in (0..).zip(["a", "b"]) {
            let records = Log::on(slices::open(&drive, name).unwrap()).records();
            assert_eq!(records, [record(number, SMALL)]);
        }
    }
}
