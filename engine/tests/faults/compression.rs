//! A partition that compresses takes less space, and behaves like any other.

use barelog::polled::Core;
use barelog::{Compression, Options, PartitionInfo, restore, salvage};

use crate::rig::*;

const CODECS: [Compression; 2] = [Compression::Lz4, Compression::Zstd];

fn compressing(compression: Compression) -> Rig {
    let mut rig = Rig::on(as_file(orderly()));
    rig.compress("log", compression);
    rig
}

fn info_of(rig: &Rig) -> PartitionInfo {
    rig.info().partitions.remove(0)
}

#[test]
fn text_takes_under_half_whether_it_comes_in_batches_pipelined_or_one_by_one() {
    type Append = fn(&mut Rig, &[Vec<u8>]);
    let ways: [Append; 3] = [
        |rig, lines| lines.chunks(1000).for_each(|batch| rig.store_batch("log", batch)),
        |rig, lines| drop(rig.send("log", lines)),
        |rig, lines| rig.store("log", lines),
    ];
    for (compression, append) in CODECS.into_iter().flat_map(|it| ways.map(|way| (it, way))) {
        let (mut rig, lines) = (compressing(compression), text(0..3000));
        append(&mut rig, &lines);
        rig.settle();
        rig.crash();
        rig.checkpoint().unwrap();
        let (info, payload) = (info_of(&rig), lines.concat().len() as u64);
        assert!(
            info.bytes < payload / 2 && info.original_bytes >= payload,
            "{info:?} of {payload}"
        );
        assert_eq!(info.compression, compression);
        rig.assert_holds("log", &lines);
    }
}

#[test]
fn what_does_not_shrink_is_stored_as_it_is() {
    for compression in CODECS {
        let mut rig = compressing(compression);
        rig.store("log", &mixed(0..30));
        rig.reopen();
        assert_eq!(info_of(&rig).bytes, info_of(&rig).original_bytes);
        rig.assert_holds("log", &mixed(0..30));
    }
}

#[test]
fn a_record_is_found_with_one_read() {
    let mut rig = compressing(Compression::Zstd);
    text(0..20_000).chunks(5000).for_each(|batch| rig.store_batch("log", batch));
    rig.reopen();
    for (offset, reads) in [(0, None), (7777, Some(1)), (15_001, Some(1))] {
        rig.heal();
        let mut cursor = rig.cursor("log", offset..=offset);
        assert_eq!(*rig.next(&mut cursor).unwrap().unwrap(), *text(offset..offset + 1)[0]);
        // The first also loads the index.
        assert!(reads.is_none_or(|reads| rig.seen(Io::Read).len() == reads));
    }
}

#[test]
fn trims_truncations_and_changes_of_codec_within_frames_survive_every_kind_of_copy() {
    let mut rig = compressing(Compression::Lz4);
    let writer = rig.writer("log");
    rig.store_batch("log", &text(0..3000));
    rig.run(|core| core.truncate(&writer, 2500)).unwrap();
    rig.compress("log", Compression::Zstd);
    rig.send("log", &text(2500..6000));
    rig.compress("log", Compression::None);
    rig.store_batch("log", &text(6000..7000));
    rig.run(|core| core.trim(&writer, 1234)).unwrap();
    rig.compress("log", Compression::Zstd);
    rig.crash();
    rig.run(Core::compact).unwrap();
    rig.assert_holds("log", &text(1234..7000));

    let [backup, restored, salvaged] = [(); 3].map(|()| blank_file());
    rig.snapshot().unwrap().backup(backup.open().unwrap(), |_| {}).unwrap();
    rig.close().unwrap();
    restore(backup.open().unwrap(), restored.open().unwrap(), rig.options(), |_| {}).unwrap();
    salvage(rig.disk.open().unwrap(), salvaged.open().unwrap(), rig.options(), |_| {}).unwrap();
    for copy in [restored, salvaged] {
        let mut copy = Rig::of(copy, Options::default());
        copy.assert_holds("log", &text(1234..7000));
        let info = info_of(&copy);
        assert!(info.compression == Compression::Zstd && info.bytes < info.original_bytes / 2);
    }
}

#[test]
fn a_flipped_bit_costs_one_frame_which_is_named() {
    for compression in CODECS {
        let mut rig = compressing(compression);
        rig.heal();
        text(0..10_000).chunks(1000).for_each(|batch| rig.store_batch("log", batch));
        let body = rig.seen(Io::Data)[0];
        rig.close().unwrap();
        rig.flip(body.start.0 + 1000);
        rig.open().unwrap();
        let (intact, damage) = rig.scan("log");
        let [damage] = &damage[..] else { panic!("{damage:?}") };
        let (_, lost) = damage.records.clone().unwrap();
        assert_eq!(lost, 0..1000);
        assert!(intact.iter().map(|record| record.to_vec()).eq(text(lost.end..10_000)));
    }
}
