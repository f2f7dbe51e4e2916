//! Recovery among leftovers: nothing old, and no payload, passes for current data.

use barelog::{Batch, Error};
use barelog_nvme::{Address, Extent, Salt};

use barelog_nvme::sim::{Fault, Request};

use crate::rig::*;

#[test]
fn nothing_of_an_earlier_lap_appears() {
    let per_lap = (WAL.end - WAL.start) / BLOCK;
    for count in [per_lap - 1, per_lap, per_lap + 1, 2 * per_lap + 7] {
        let (mut rig, sent) = (Rig::new(), records(0..count, SMALL));
        rig.store("log", &sent);
        assert_eq!(rig.metrics().wal_bytes, count * BLOCK);
        rig.crash();
        assert_eq!(rig.recovery().torn_tail, None);
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn a_group_that_wraps_around_the_ring_is_replayed() {
    let (mut rig, sent) = (Rig::with(orderly(), seldom_packed()), records(0..26, 40_000));
    rig.store("log", &sent);
    assert!(rig.seen(Io::Wal).ends_with(&[Extent::new(Address(WAL.start), 4 * BLOCK)]));
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn nothing_of_an_earlier_store_appears() {
    let mut rig = Rig::new();
    rig.store("log", &mixed(0..9));
    rig.store("old", &mixed(0..3));
    rig.cut_power();
    let old = rig.image();
    rig.create();
    rig.heal();
    rig.store("log", &mixed(0..1));
    // The new store must not depend on its having wiped the WAL.
    let rest = rig.seen(Io::Wal)[0].end();
    rig.cut_power();
    rig.disk.poke(rest, &old[rest.0 as usize..]);

    rig.open_intact();
    assert_eq!((rig.info().partitions.len(), rig.recovery().torn_tail), (1, None));
    rig.assert_holds("log", &mixed(0..1));
}

#[test]
fn an_image_of_the_store_or_of_its_groups_is_only_a_payload() {
    let (mut rig, mut sent) = (Rig::new(), mixed(0..4));
    rig.store("log", &sent);
    let image = rig.image();
    sent.push(image[..2 * MIB].to_vec());
    // At one of these shifts, the copies of the groups begin on the blocks of the WAL.
    for shift in 60..90 {
        let groups = &image[WAL.start as usize..][..2 * BLOCK as usize];
        sent.push([&vec![0; BLOCK as usize - shift], groups].concat());
    }
    rig.store("log", &sent[4..]);
    let blocks = rig.disk.peek(Extent::between(Address(WAL.start), Address(WAL.end)));
    let copies = blocks.chunks(BLOCK as usize).filter(|block| *block == &blocks[..block.len()]);
    assert_eq!(copies.count(), 2);

    rig.crash();
    assert_eq!(rig.recovery().torn_tail, None);
    rig.assert_holds("log", &sent);
    rig.reopen();
    rig.assert_holds("log", &sent);
}

#[test]
fn empty_records_zeros_and_dropped_tokens_are_read_back_and_a_dropped_batch_is_not() {
    let mut rig = Rig::new();
    let (writer, sent) = (rig.writer("log"), [0, SMALL, 0, LARGE, 0, 0].map(|n| vec![0; n]));
    drop(rig.send("log", &sent[..4]));
    Batch::new().append(writer, b"never submitted");
    assert_eq!(rig.append_many(&writer, &[b""; 0]).unwrap().offsets(), 4..4);
    drop(rig.append_many(&writer, &sent[4..]));
    rig.run(|core| core.submit(&mut Batch::new())).unwrap();
    rig.settle();

    rig.assert_holds("log", &sent);
    rig.crash();
    rig.assert_holds("log", &sent);
    rig.reopen();
    rig.assert_holds("log", &sent);
}

#[test]
fn a_dropped_core_tells_its_tokens_that_the_next_open_decides() {
    let (mut rig, sent) = (Rig::new(), mixed(0..3));
    rig.store("log", &sent[..1]);
    let tokens = rig.send("log", &sent[1..]);
    rig.kill();
    assert!(tokens.iter().all(|token| token.outcome().unwrap().unwrap_err().is_unknown()));
    rig.open_intact();
    rig.assert_prefix("log", &sent, 1);
}

/// Sets feature flags in both copies of the superblock, as a later release would.
fn set_features(rig: &Rig, features: u64) {
    for address in SUPERBLOCKS.map(Address) {
        let mut block = rig.disk.peek(Extent::new(address, BLOCK));
        let old = u64::from_le_bytes(*block[16..].first_chunk().unwrap());
        block[16..24].copy_from_slice(&(old | features).to_le_bytes());
        let salt = Salt(u64::from_le_bytes(*block[24..].first_chunk().unwrap()));
        let checksum = salt.checksum(address, 0, &block[12..]);
        block[8..12].copy_from_slice(&checksum.to_le_bytes());
        rig.disk.poke(address, &block);
    }
}

#[test]
fn an_unknown_feature_forbids_writing_and_unless_it_is_compatible_reading_too() {
    let mut rig = Rig::new();
    rig.store("log", &mixed(0..6));
    rig.cut_power();
    set_features(&rig, 1 << 63);
    let image = rig.image();
    assert!(matches!(
        rig.open(),
        Err(Error::ReadOnlyFormat { features: 0x8000_0000_0000_0000, .. })
    ));
    rig.open_read_only().unwrap();
    rig.assert_holds("log", &mixed(0..6));
    rig.close().unwrap();
    assert!(rig.image() == image);

    set_features(&rig, 1 << 31);
    assert!(matches!(rig.open_read_only(), Err(Error::NewerFormat { .. })));
}

#[test]
fn an_open_tears_no_superblock_copy_while_the_other_may_be_in_the_cache_only() {
    for seed in 0..400 {
        let mut disk = orderly();
        (disk.seed, disk.volatile_cache, disk.native_fua) = (seed, true, false);
        let (mut rig, sent) = (Rig::on(disk), records(0..1, SMALL));
        rig.store("log", &sent);
        let is_copy = |request: &Request| {
            request.action.is_write() && SUPERBLOCKS.contains(&request.extent.start.0)
        };
        let mut copies = 0;
        rig.disk.inject(move |request| {
            copies += u32::from(is_copy(request));
            (copies == 2 && is_copy(request)).then_some(Fault::Kill)
        });
        rig.checkpoint().unwrap_err();
        rig.kill();
        rig.disk.inject(move |request| is_copy(request).then_some(Fault::Tear));
        rig.open().unwrap_err();
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}
