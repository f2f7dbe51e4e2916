//! A store of format 1 keeps its format until it is upgraded, and an upgrade can be cut short.

use std::fs;

use barelog::Store;
use barelog_nvme::Address;
use barelog_nvme::sim::{Config, Disk, Fault};

use crate::golden::unpack;
use crate::story::{self, options};

/// Appends enough at once for a pack, and returns whether one was written.
fn packs(store: &Store) -> bool {
    let (mut batch, bytes) = (barelog::Batch::new(), [7; 40_000]);
    let writers = ["w", "x", "y", "z"].map(|name| store.partition(name).unwrap().writer());
    writers.iter().for_each(|writer| _ = batch.append(writer, &bytes));
    store.submit(&mut batch).unwrap().wait().unwrap();
    for mut writer in writers {
        writer.delete().unwrap().wait().unwrap();
    }
    store.metrics().unwrap().packed_bytes > 0
}

#[test]
fn only_an_upgrade_brings_the_new_features() {
    let folder = unpack("format-1");
    for name in ["closed", "crashed", "crashed-twice"] {
        let path = folder.path().join(name);
        let store = Store::open(&path, options()).unwrap();
        assert!(!packs(&store));
        store.close().unwrap();
        let before = fs::metadata(&path).unwrap().len();
        assert!(barelog::compact(&path, options()).unwrap().size < before);
        let bytes = fs::read(&path).unwrap();
        let superblocks = bytes.chunks(4096).filter(|block| block.starts_with(b"barelog\0"));
        assert_eq!(superblocks.map(|block| &block[16..24]).collect::<Vec<_>>(), [[0; 8]; 2]);

        for _ in 0..2 {
            let store = Store::open(&path, options().upgrade(true)).unwrap();
            assert!(!store.info().unwrap().can_upgrade && packs(&store));
            story::check(&store, false);
            store.close().unwrap();
        }
        assert_eq!(barelog::verify(&path, options(), |_| ()).unwrap().damage, []);
    }
}

#[test]
fn a_crash_at_any_step_of_an_upgrade_loses_nothing() {
    let folder = unpack("format-1");
    for (name, fault) in [("closed", Fault::Kill), ("crashed", Fault::CutPower)] {
        let image = fs::read(folder.path().join(name)).unwrap();
        // The first steps publish the features, and the rest are those of any open and close.
        for step in (0..8).chain((8..200).step_by(7)) {
            let mut config = Config::default();
            (config.seed, config.size) = (step, image.len() as u64);
            let (disk, mut steps) = (Disk::new(config), 0..);
            disk.poke(Address(0), &image);
            disk.inject(move |request| {
                (request.action != barelog_nvme::Action::Read && steps.next() == Some(step))
                    .then_some(fault)
            });
            let upgrade = || Store::open(disk.open().unwrap(), options().upgrade(true))?.close();
            let is_through = upgrade().is_ok();
            disk.heal();
            disk.kill();
            let open = || Store::open(disk.open().unwrap(), options().read_only(true)).unwrap();
            drop(open());
            upgrade().unwrap();
            assert!(!open().info().unwrap().can_upgrade);
            story::check(&open(), false);
            if is_through {
                assert!(step > 3);
                break;
            }
            assert!(step < 190, "the upgrade never gets through");
        }
    }
}
