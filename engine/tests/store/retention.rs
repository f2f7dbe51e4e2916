use barelog::{Error, Partition, Retention, Store, verify};

use crate::{record, scratch, small};

const CAP: u64 = 4 << 20;
const KEPT: u64 = 600_000;

fn with_retention(store: &Store, count: u64) -> Vec<Partition> {
    let make = |number| {
        let partition = store.partition(&format!("log {number}")).unwrap();
        let retention = Retention::default().max_bytes(KEPT / count);
        partition.writer().set_retention(retention).unwrap().wait().unwrap();
        partition
    };
    (0..count).map(make).collect()
}

#[test]
fn with_retention_ten_times_the_cap_is_never_refused_and_stays_within_it() {
    for (length, count) in [(2000, 1), (2000, 4), (100_000, 1), (100_000, 4)] {
        let (_folder, path) = scratch();
        let store = Store::create(&path, small().max_size(CAP)).unwrap();
        let partitions = with_retention(&store, count);
        let mut writers: Vec<_> = partitions.iter().map(Partition::writer).collect();
        let each = (10 * CAP).div_ceil(count * length as u64);
        let mut tokens = Vec::new();
        for bytes in (0..each).map(|offset| record(offset, length)) {
            tokens.extend(writers.iter_mut().map(|writer| writer.append(&bytes).unwrap()));
        }
        tokens.iter().for_each(|token| token.wait().unwrap());

        for partition in &partitions {
            // A record's framing is far less than a tenth of it.
            let newest = each - KEPT / count * 9 / 10 / length as u64..each;
            let found = partition.read(newest.clone()).map(|found| found.unwrap().to_vec());
            assert!(found.eq(newest.map(|offset| record(offset, length))));
        }
        store.close().unwrap();
        assert!(path.metadata().unwrap().len() <= CAP);
        assert_eq!(verify(&path, small(), |_| {}).unwrap().damage, []);
    }
}

#[test]
fn a_hold_fills_the_store_and_its_removal_lets_appends_go_on() {
    for length in [2000, 100_000] {
        let (_folder, path) = scratch();
        let store = Store::create(&path, small().max_size(CAP)).unwrap();
        let log = with_retention(&store, 1).remove(0);
        let (mut writer, bytes) = (log.writer(), record(0, length));
        writer.set_hold("archiver", 0).unwrap().wait().unwrap();
        let enough = CAP as usize / length;
        let refusal = (0..enough).find_map(|_| writer.append(&bytes).err());
        assert!(matches!(refusal, Some(Error::Full)), "{refusal:?}");
        assert_eq!(log.offsets().unwrap().start, 0);

        drop(writer.remove_hold("archiver").unwrap());
        (0..enough)
            .map(|_| writer.append(&bytes).unwrap())
            .reduce(|_, last| last)
            .unwrap()
            .wait()
            .unwrap();
        assert!(log.offsets().unwrap().start > 0);
    }
}

#[test]
fn an_idle_store_drops_what_has_grown_old() {
    let (_folder, path) = scratch();
    let log = Store::create(&path, small()).unwrap().partition("log").unwrap();
    let (mut writer, age) = (log.writer(), std::time::Duration::from_millis(200));
    writer.set_retention(Retention::default().max_age(age)).unwrap().wait().unwrap();
    writer.append(b"fleeting").unwrap().wait().unwrap();
    let began = std::time::Instant::now();
    while log.offsets().unwrap() != (1..1) {
        assert!(began.elapsed() < crate::waiting::FOR_EVER);
        std::thread::sleep(age / 10);
    }
}
