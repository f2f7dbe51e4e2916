//! How the golden stores came about, and so what they hold. It uses every kind of entry.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use barelog::{Batch, Error, Options, Part, Partition, Retention, Store};

const SMALL: usize = 300;
/// Over the body threshold.
const LARGE: usize = 70_000;
/// Enough spans for a segment with an index of its own.
const LONG: Range<u64> = 0..12_000;
const ODD_NAME: &str = "a/../\u{e9}\n";

pub(crate) fn options() -> Options {
    Options::default().wal_size(1 << 20).max_size(12 << 20)
}

fn record(offset: u64, length: usize) -> Vec<u8> {
    format!("{offset} of {length};").bytes().cycle().take(length).collect()
}

fn time(offset: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + offset / 100)
}

fn retention() -> Retention {
    Retention::default().max_bytes(1 << 30).max_age(Duration::from_secs(1 << 34))
}

fn append(store: &Store, name: &str, offsets: Range<u64>, length: usize) {
    let (writer, mut batch) = (store.partition(name).unwrap().writer(), Batch::new());
    batch.timestamp(time(offsets.start)).expect(&writer, offsets.start);
    offsets.for_each(|offset| _ = batch.append(&writer, &record(offset, length)));
    store.submit(&mut batch).unwrap().wait().unwrap();
}

/// One of each change, in partitions whose names begin with `era`.
fn change_everything(store: &Store, era: &str) {
    let name = |rest| format!("{era}-{rest}");
    let writer = |rest| store.partition(&name(rest)).unwrap().writer();
    append(store, &name("mixed"), 0..10, SMALL);
    append(store, &name("mixed"), 10..11, 0);
    append(store, &name("mixed"), 11..13, LARGE);
    append(store, &name("mixed"), 13..20, SMALL);
    let (mixed, mut batch) = (writer("mixed"), Batch::new());
    batch.trim(&mixed, 2).truncate(&mixed, 15).set_retention(&mixed, retention());
    batch.set_metadata(&mixed, b"kept", b"\0\xff").set_metadata(&mixed, b"gone", b"");
    batch.set_position(&mixed, "billing", 7).set_position(&mixed, "gone", 3);
    batch.set_hold(&mixed, "audit", 4).set_hold(&mixed, "gone", 3);
    store.submit(&mut batch).unwrap().wait().unwrap();
    batch.clear();
    batch.remove_metadata(&mixed, b"gone").remove_position(&mixed, "gone");
    store.submit(batch.remove_hold(&mixed, "gone")).unwrap().wait().unwrap();

    store.create_partition(&name(ODD_NAME), 1 << 40).unwrap().1.wait().unwrap();
    for doomed in ["deleted", "installed", "purged"] {
        append(store, &name(doomed), 0..3, SMALL);
    }
    writer("deleted").delete().unwrap().wait().unwrap();
    writer("purged").purge().unwrap().wait().unwrap();
    let mut install = writer("installed").install(50).unwrap();
    batch.clear();
    batch.timestamp(time(50)).append(&*install.writer(), &record(50, SMALL));
    store.submit(&mut batch).unwrap().wait().unwrap();
    install.commit().unwrap().1.wait().unwrap();
}

/// Writes `closed`, `crashed`, `crashed-twice`, `salvaged` and `backup` into the folder.
pub(crate) fn write(folder: &Path) {
    let store = Store::create(folder.join("closed"), options()).unwrap();
    change_everything(&store, "old");
    for start in LONG.step_by(100) {
        append(&store, "long", start..start + 100, SMALL);
        store.checkpoint().unwrap().wait().unwrap();
    }
    change_everything(&store, "new");
    // A copy of an idle store is what a kill would leave.
    fs::copy(folder.join("closed"), folder.join("crashed")).unwrap();
    store.backup(folder.join("backup"), |_| ()).unwrap();
    store.close().unwrap();

    let (reopened, damaged) = (folder.join("reopened"), folder.join("damaged"));
    fs::copy(folder.join("crashed"), &reopened).unwrap();
    let store = Store::open(&reopened, options()).unwrap();
    store.existing_partition("long").unwrap().writer().trim(0).unwrap().wait().unwrap();
    fs::copy(&reopened, folder.join("crashed-twice")).unwrap();
    store.close().unwrap();

    let (mut bytes, victim) = (fs::read(folder.join("closed")).unwrap(), record(1050, SMALL));
    while let Some(at) = bytes.windows(SMALL).position(|window| window == victim) {
        bytes[at] ^= 1;
    }
    fs::write(&damaged, bytes).unwrap();
    barelog::salvage(&damaged, folder.join("salvaged"), options(), |_| ()).unwrap();
    [reopened, damaged].into_iter().for_each(|path| fs::remove_file(path).unwrap());
}

fn check_records(partition: &Partition, offsets: Range<u64>, length: usize) {
    let records: Vec<_> = partition.read(offsets.clone()).map(Result::unwrap).collect();
    assert_eq!(records.len() as u64, offsets.end - offsets.start);
    for (found, offset) in records.iter().zip(offsets) {
        assert_eq!((found.offset(), found.timestamp()), (offset, time(offset)));
        assert!(**found == record(offset, length), "{} at {offset}", partition.name());
    }
}

/// The store holds all of the story and nothing else, but for the batch that a salvage has lost.
pub(crate) fn check(store: &Store, is_salvaged: bool) {
    let (long, mut names) = (store.existing_partition("long").unwrap(), vec!["long".to_owned()]);
    assert_eq!(long.offsets().unwrap(), LONG);
    assert_eq!(long.offset_at(time(4200)).unwrap(), 4200);
    check_records(&long, 0..1000, SMALL);
    check_records(&long, 1100..LONG.end, SMALL);
    match long.get(1050) {
        Err(Error::Damaged(damage)) if is_salvaged => assert_eq!(damage.part, Part::Lost),
        found if is_salvaged => panic!("{found:?}"),
        _ => check_records(&long, 1000..1100, SMALL),
    }
    for era in ["old", "new"] {
        let mut with_offsets = |rest: &str, offsets| {
            names.push(format!("{era}-{rest}"));
            let partition = store.existing_partition(names.last().unwrap()).unwrap();
            assert_eq!(partition.offsets().unwrap(), offsets, "{era}-{rest}");
            partition
        };
        let mixed = with_offsets("mixed", 2..15);
        for (offsets, length) in [(2..10, SMALL), (10..11, 0), (11..13, LARGE), (13..15, SMALL)] {
            check_records(&mixed, offsets, length);
        }
        assert_eq!(mixed.all_metadata().unwrap(), [(b"kept".to_vec(), b"\0\xff".to_vec())]);
        assert_eq!(mixed.positions().unwrap(), [("billing".into(), 7)]);
        assert_eq!(mixed.holds().unwrap(), [("audit".into(), 4)]);
        assert_eq!(mixed.retention().unwrap(), retention());
        check_records(&with_offsets("installed", 50..51), 50..51, SMALL);
        with_offsets("purged", 3..3);
        with_offsets(ODD_NAME, 1 << 40..1 << 40);
    }
    let mut found: Vec<_> =
        store.info().unwrap().partitions.into_iter().map(|it| it.name).collect();
    found.sort();
    names.sort();
    assert_eq!(found, names);
}
