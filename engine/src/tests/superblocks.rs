use std::sync::mpsc;

use barelog_nvme::sim::{Config, Disk, Fault};
use barelog_nvme::{Address, Extent};
use barelog_segments::PartitionId;
use barelog_wal::{GroupSequence, Handover, Mark, OpenId};
use proptest::prelude::*;

use super::{blob, place, seeded};
use crate::checkpoint::Superblocks;
use crate::format::catalog::PAGE;
use crate::format::superblock::{COPIES, Found, LENGTH, Superblock, WAL_START};
use crate::polled::Core;
use crate::{Options, salvage, verify};

/// Every number is `number`, or as near as makes sense.
fn superblock(number: u64, page_blocks: u64) -> Superblock {
    let (small, blocks) = (number >> 2, number >> 16 << 12);
    Superblock {
        salt: number,
        features: crate::format::features::Features(number << 32),
        key: None,
        growing_wal: None,
        store_id: u128::from(number) * u128::from(number),
        block_size: 4096,
        wal_size: blocks + (1 << 20),
        max_size: Some(number),
        size: blocks + (2 << 20),
        sequence: small,
        open: OpenId(number),
        wal: Mark { position: blocks, sequence: GroupSequence(small), predecessor: number as u32 },
        closed: number % 5 == 2,
        next_partition: PartitionId(small),
        catalog: (page_blocks > 0).then(|| blob(place(2 * blocks, page_blocks))),
        over_invalid: number % 3 == 1,
        handover: (number % 5 < 2).then_some(Handover {
            earlier: OpenId(number),
            skipped: blocks..blocks + 4096,
            watermark: GroupSequence(number),
        }),
    }
}

fn round_trip(superblock: &Superblock) -> Found {
    let mut block = [0xff; LENGTH];
    superblock.encode(COPIES[1], &mut block);
    Superblock::decode(COPIES[1], &block)
}

#[test]
fn the_longest_page_in_single_blocks_at_the_last_addresses_fits_a_superblock() {
    // Its header is the blob of a page like it, which takes less than a block.
    let longest = superblock(u64::MAX, PAGE as u64 / 4096 + 1);
    assert_eq!(round_trip(&longest), Found::Valid(Box::new(longest)));
}

#[test]
fn a_superblock_that_makes_no_sense_is_damaged() {
    let changes: [fn(&mut Superblock); 9] = [
        |it| {
            let skipped = it.wal.position..it.wal.position + it.wal_size + 4096;
            it.handover = Some(Handover { earlier: it.open, skipped, watermark: it.wal.sequence });
        },
        |it| it.closed = it.handover.is_some(),
        |it| it.block_size = 0,
        |it| it.block_size = 512,
        |it| it.block_size = 128 << 10,
        |it| it.wal_size = 4096,
        |it| it.size = WAL_START.0 + it.wal_size,
        |it| it.wal.position = 1,
        |it| it.sequence = u64::MAX,
    ];
    for change in changes {
        let mut changed = superblock(0, 0);
        change(&mut changed);
        assert_eq!(round_trip(&changed), Found::Damaged { version: 1 }, "{changed:?}");
    }
}

#[test]
fn a_store_whose_counters_run_out_keeps_its_superblock_and_can_be_salvaged() {
    const LAST: u64 = (1 << 62) - 1;
    let changes: [fn(&mut Superblock); 5] = [
        |it| it.sequence = LAST,
        |it| it.sequence = LAST - 1,
        |it| it.wal.sequence = GroupSequence(LAST),
        |it| it.wal.position = LAST - 4095,
        |it| it.next_partition = PartitionId(LAST),
    ];
    let options = || Options::default().wal_size(1 << 20);
    let append = |disk: &Disk, name: &str, acknowledged: &mut u64| {
        let mut core = Core::open_or_create(disk.open().unwrap(), options())?;
        let writer = core.partition(name).and_then(|it| core.writer(it))?;
        core.append(&writer, b"record").and_then(|token| core.wait_for(&token))?;
        *acknowledged += 1;
        core.close()
    };
    for change in changes {
        let ([disk, copy], mut acknowledged) = ([(); 2].map(|()| Disk::new(Config::default())), 0);
        append(&disk, "first", &mut acknowledged).unwrap();
        let (mut superblock, mut block) = (read(&disk).current().clone(), [0; LENGTH]);
        change(&mut superblock);
        for address in COPIES {
            superblock.encode(address, &mut block);
            disk.poke(address, &block);
        }
        let error = append(&disk, "second", &mut acknowledged).unwrap_err().to_string();
        assert!(error.contains("used up") && error.contains("barelog salvage"), "{error}");
        let found = verify(disk.open().unwrap(), options(), |_| {}).unwrap();
        assert_eq!((found.damage.len(), found.records), (0, acknowledged));

        salvage(disk.open().unwrap(), copy.open().unwrap(), options(), |_| {}).unwrap();
        append(&copy, "third", &mut acknowledged).unwrap();
        assert_eq!(verify(copy.open().unwrap(), options(), |_| {}).unwrap().records, acknowledged);
    }
}

/// What befalls the write of a copy.
#[derive(Clone, Copy, Debug)]
enum Mishap {
    /// It fails, and reads back until the power is cut.
    OnlyCached,
    /// It fails, and leaves garbage.
    Torn,
    NotWritten,
}

fn read(disk: &Disk) -> Superblocks {
    let copies = COPIES.map(|at| match Superblock::decode(at, &disk.peek(Extent::new(at, 4096))) {
        Found::Valid(superblock) => Some(*superblock),
        _ => None,
    });
    Superblocks::choose(copies).expect("a valid copy remains")
}

/// Publishes the next sequence, with a mishap to the write that is `nth`, if there is one.
fn publish(disk: &Disk, mut superblocks: Superblocks, nth: usize, mishap: Mishap) -> Option<u64> {
    let ((hit, victim), mut writes) = (mpsc::channel(), 0..);
    let fault =
        if matches!(mishap, Mishap::OnlyCached) { Fault::ForgetCache } else { Fault::FailBefore };
    disk.inject(move |request| {
        (writes.next() == Some(nth))
            .then(|| hit.send(request.extent.start).map(|()| fault).unwrap())
    });
    let mut queue = disk.open().unwrap();
    let (mut pool, next) = (queue.pool(0), superblocks.current().clone());
    let published = superblocks.publish_now(next, &[], &mut queue, &mut pool);
    if let (Ok(address), Mishap::Torn) = (victim.try_recv(), mishap) {
        disk.poke(address, &[0xff; LENGTH]);
    }
    published.ok().map(|()| superblocks.current().sequence)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_superblock_round_trips_only_whole_and_in_its_own_place(
        (number, shift, page_blocks) in (any::<u64>(), 0..64_u32, 0..5_u64),
        bit in prop_oneof![0..8 * 128_usize, 0..8 * LENGTH],
    ) {
        let (written, mut block) = (superblock(number >> shift, page_blocks), [0; LENGTH]);
        assert_eq!(round_trip(&written), Found::Valid(Box::new(written.clone())));
        written.encode(COPIES[0], &mut block);
        assert_eq!(Superblock::decode(COPIES[1], &block), Found::Damaged { version: 1 });
        block[bit / 8] ^= 1 << (bit % 8);
        let found = Superblock::decode(Address(0), &block);
        assert!(matches!(found, Found::Damaged { .. } | Found::Foreign), "{found:?}");
    }

    /// Each step is a process that publishes once. The power may be cut after it.
    #[test]
    fn no_run_of_failed_writes_loses_the_last_published_superblock(
        steps in prop::collection::vec(
            (
                prop_oneof![4 => Just(0), 2 => Just(1), 1 => Just(2_usize)],
                prop::sample::select(&[Mishap::OnlyCached, Mishap::Torn, Mishap::NotWritten][..]),
                prop::bool::weighted(0.2),
            ),
            1..30,
        ),
    ) {
        let mut config = Config::default();
        config.size = WAL_START.0;
        let disk = Disk::new(config);
        let mut last = publish(&disk, Superblocks::fresh(superblock(0, 0)), 2, Mishap::Torn);
        for (nth, mishap, cuts_power) in steps {
            last = last.max(publish(&disk, read(&disk), nth, mishap));
            if cuts_power { disk.cut_power() } else { disk.kill() }
            assert!(Some(read(&disk).current().sequence) >= last);
        }
    }
}
