//! The golden store whose WAL has grown, and holds references to packs.

use std::ops::ControlFlow;
use std::path::Path;

use barelog::polled::{Core, Token};
use barelog::{Batch, Error, Options, Store};

use crate::golden::{keep_if_asked, scratch, unpack_file};

const NAME: &str = "packed";
const PARTITIONS: [&str; 2] = ["even", "odd"];
/// In each partition. Half of them are appended before the last checkpoint.
const RECORDS: u64 = 3000;

fn record(partition: &str, offset: u64) -> Vec<u8> {
    format!("{offset} in {partition};").bytes().cycle().take(200).collect()
}

/// Submits a batch that only a larger WAL holds, and drops its partitions again.
fn grow_wal(core: &mut Core) {
    let mut batch = Batch::new();
    let mut writers = Vec::new();
    for number in 0..20 {
        let found = core.partition(&format!("filler-{number}")).unwrap();
        writers.push(core.writer(found).unwrap());
        batch.append(writers[number], &[0; 30_000]);
    }
    drop(insist(core, |core| core.submit(&mut batch)));
    writers.iter().for_each(|writer| drop(insist(core, |core| core.delete(writer))));
    let token = core.checkpoint().unwrap();
    core.wait_for(&token).unwrap();
}

fn insist(core: &mut Core, mut submit: impl FnMut(&mut Core) -> barelog::Result<Token>) -> Token {
    loop {
        match submit(core) {
            Err(Error::Busy(_)) => core.poll(),
            admitted => return admitted.unwrap(),
        }
    }
}

fn write(path: &Path) {
    let mut core = Core::create(path, Options::default().max_size(32 << 20)).unwrap();
    for offset in 0..RECORDS {
        for name in PARTITIONS {
            let writer = core.partition(name).and_then(|found| core.writer(found)).unwrap();
            let token = insist(&mut core, |core| core.append(&writer, &record(name, offset)));
            if offset % 500 == 499 && name == "odd" {
                core.wait_for(&token).unwrap();
            }
        }
        if offset == RECORDS / 2 {
            grow_wal(&mut core);
        }
    }
}

fn check(path: &Path) {
    let mut references = 0;
    let count = |structure: barelog::Structure| {
        references += usize::from(format!("{structure:?}").contains("pack"));
        ControlFlow::Continue(())
    };
    barelog::dump(path, Options::default(), count).unwrap();
    assert!(references > 0);
    for is_clean in [false, true] {
        let store = Store::open(path, Options::default()).unwrap();
        assert_eq!(store.recovery().clean, is_clean);
        assert!(store.info().unwrap().wal > 1 << 20);
        for name in PARTITIONS {
            let found = store.existing_partition(name).unwrap().read(..);
            let expected = (0..RECORDS).map(|offset| record(name, offset));
            assert!(found.map(|record| record.unwrap().to_vec()).eq(expected));
        }
        store.close().unwrap();
    }
    assert_eq!(barelog::verify(path, Options::default(), |_| ()).unwrap().damage, []);
}

#[test]
fn a_crashed_store_with_packs_and_a_grown_wal_opens_whole() {
    let folder = scratch();
    unpack_file("format-1-features", NAME, folder.path());
    check(&folder.path().join(NAME));
}

#[test]
fn what_is_packed_today_holds_the_same() {
    let folder = scratch();
    write(&folder.path().join(NAME));
    keep_if_asked(folder.path(), NAME);
    check(&folder.path().join(NAME));
}
