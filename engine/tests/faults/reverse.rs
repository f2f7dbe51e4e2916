//! A cursor that goes backwards gives what one that goes forwards does.

use std::iter;
use std::ops::RangeBounds;

use barelog::{Compression, Error, Result};

use crate::rig::*;

fn backwards(rig: &mut Rig, offsets: impl RangeBounds<u64>) -> Result<Vec<u64>> {
    let mut cursor = rig.cursor("log", offsets).reverse();
    iter::from_fn(|| rig.next(&mut cursor)).map(|record| Ok(record?.offset())).collect()
}

#[test]
fn records_come_backwards_from_the_wal_packs_bodies_and_segments() {
    let mut rig = Rig::new();
    let (mut sent, writer) = (mixed(0..20), rig.writer("log"));
    rig.store("log", &sent);
    rig.compress("log", Compression::Lz4);
    rig.store_batch("log", &text(20..3000));
    rig.checkpoint().unwrap();
    rig.send("log", &text(3000..5000));
    rig.store("log", &text(5000..5005));
    rig.run(|core| core.trim(&writer, 3)).unwrap();
    sent.extend(text(20..5005));

    let mut cursor = rig.cursor("log", ..).reverse();
    let found = iter::from_fn(|| rig.next(&mut cursor)).map(|record| record.unwrap().to_vec());
    assert!(found.eq(sent.drain(3..).rev()));
    for offsets in [3..4, 10..2000, 2999..5003, 5004..5005, 77..77] {
        assert_eq!(backwards(&mut rig, offsets.clone()).unwrap(), Vec::from_iter(offsets.rev()));
    }
    assert_eq!(backwards(&mut rig, 5003..9999).unwrap(), [5004, 5003]);
    assert!(matches!(backwards(&mut rig, 1..10), Err(Error::Trimmed { first: 3, .. })));
}

#[test]
fn damage_is_reported_once_in_its_place_and_the_read_goes_on_below_it() {
    let mut rig = Rig::new();
    rig.store("log", &records(0..3, LARGE));
    let body = rig.seen(Io::Data)[1];
    rig.close().unwrap();
    rig.flip(body.start.0 + 1000);
    rig.open().unwrap();
    let mut cursor = rig.cursor("log", ..).reverse();
    assert_eq!(rig.next(&mut cursor).unwrap().unwrap().offset(), 2);
    assert_eq!(damage_of(rig.next(&mut cursor).unwrap()).records, Some(("log".into(), 1..2)));
    assert_eq!(rig.next(&mut cursor).unwrap().unwrap().offset(), 0);
    assert!(rig.next(&mut cursor).is_none());
}
