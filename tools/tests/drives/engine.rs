//! The engine on the userspace driver, and on NVMe passthrough.

use std::path::Path;
use std::thread;
use std::time::Duration;

use barelog::{BackendKind, Error, Options, Store};

use crate::guest::{in_guest, shell};

const MIB: usize = 1 << 20;
const FIRST: &str = "vfio://0000:00:05.0/1";
const SECOND: &str = "vfio://0000:00:05.0/2";
const BLOCKS_OF_4K: &str = "logical_block_size=4096,physical_block_size=4096";
const RECORDS: u64 = 600;

fn options() -> Options {
    Options::default().wal_size(MIB as u64)
}

/// Mostly small, so that the WAL wraps; now and then large enough to be a body of its own.
fn record(seed: u64, offset: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed << 32 | offset);
    let longest = if offset % 150 == 75 { 5 * MIB } else { 10_000 };
    let mut bytes = vec![0; random.usize(..longest)];
    random.fill(&mut bytes);
    bytes
}

fn append_all(store: &Store, seed: u64) {
    let mut writer = store.partition("log").unwrap().writer();
    for first in (0..RECORDS).step_by(20) {
        let tokens: Vec<_> = (first..first + 20)
            .map(|offset| writer.append(&record(seed, offset)).unwrap())
            .collect();
        tokens.into_iter().for_each(|token| token.wait().unwrap());
    }
}

fn assert_holds_all(device: &str, seed: u64) {
    let store = Store::open(device, options().read_only(true)).unwrap();
    let records = store.partition("log").unwrap().read(0..).map(|found| found.unwrap().to_vec());
    assert!(records.eq((0..RECORDS).map(|offset| record(seed, offset))));
}

fn assert_a_kill_loses_nothing_acknowledged(device: &str) {
    let killed = format!(
        "seq 0 9999999 | barelog append {device} lines --acks >/tmp/acks &
         until [ -s /tmp/acks ]; do sleep 0.1; done; sleep 0.3; kill -9 $!; wait
         barelog checkpoint {device}
         count=$(wc -l </tmp/acks); head -n $count /tmp/acks >/tmp/whole
         barelog read {device} lines --count $count | cmp - /tmp/whole"
    );
    shell(&killed, 0, &[]);
}

#[test]
#[ignore = "boots a QEMU guest"]
fn two_engines_run_at_once_on_two_namespaces_and_the_kernel_reads_both_stores() {
    let settings = [("NVME_OPTS", "mdts=10,write-cache=on"), ("NS2_OPTS", BLOCKS_OF_4K)];
    in_guest(
        &settings,
        |_| {},
        || {
            let stores = [FIRST, SECOND].map(|device| Store::create(device, options()).unwrap());
            thread::scope(|scope| {
                (1..)
                    .zip(&stores)
                    .for_each(|(seed, store)| drop(scope.spawn(move || append_all(store, seed))))
            });
            stores[1].backup("/tmp/backup", |_| {}).unwrap();
            stores[1].partition("log").unwrap().writer().truncate(0).unwrap().wait().unwrap();
            stores.into_iter().for_each(|store| store.close().unwrap());
            barelog::restore("/tmp/backup", SECOND, options().overwrite(true), |_| {}).unwrap();
            assert_holds_all(FIRST, 1);
            assert_holds_all(SECOND, 2);
            shell("use-driver nvme; wait-for-namespace 2", 0, &[]);
            assert_holds_all("/dev/nvme0n1", 1);
            assert_holds_all("/dev/nvme0n2", 2);
        },
    );
}

#[test]
#[ignore = "boots a QEMU guest"]
fn an_engine_runs_and_survives_a_kill_and_an_unbind_on_one_queue_with_short_transfers_and_the_cache_off()
 {
    let nvme = format!("mdts=1,max_ioqpairs=1,write-cache=off,{BLOCKS_OF_4K}");
    in_guest(
        &[("NVME_OPTS", &nvme)],
        |_| {},
        || {
            let store = Store::create(FIRST, options()).unwrap();
            append_all(&store, 1);
            store.close().unwrap();
            assert_a_kill_loses_nothing_acknowledged(FIRST);

            // An unbind does not wait for the store to be closed.
            let store = Store::open(FIRST, options()).unwrap();
            let mut writer = store.partition("log").unwrap().writer();
            shell("use-driver nvme", 0, &[]);
            assert!(writer.append(b"lost").and_then(|token| token.wait()).is_err());
            assert!(matches!(writer.append(b"refused"), Err(Error::Halted(_))));
            shell("barelog verify /dev/nvme0n1", 0, &[]);
            assert_holds_all("/dev/nvme0n1", 1);
        },
    );
}

#[test]
#[ignore = "boots a QEMU guest"]
fn a_stalled_drive_makes_an_append_unknown_and_loses_nothing_acknowledged() {
    let create = |image: &Path| Store::create(image, options()).unwrap().close().unwrap();
    // Small appends pass. After the first part of a large one, the drive is silent for seconds.
    in_guest(&[("DRIVE_OPTS", "throttling.bps-write=1048576")], create, || {
        let store = Store::open(FIRST, options().timeout(Duration::from_secs(3))).unwrap();
        let mut writer = store.partition("log").unwrap().writer();
        for offset in 0..20 {
            writer.append(&record(1, offset)).unwrap().wait().unwrap();
        }
        let outcome = writer.append(&vec![7; 8 * MIB]).unwrap().wait();
        assert!(matches!(outcome, Err(Error::Unknown(_))), "{outcome:?}");
        assert!(matches!(writer.append(b"refused"), Err(Error::Halted(_))));
        drop(writer);
        drop(store.close());

        let store = Store::open(FIRST, options()).unwrap();
        let log = store.partition("log").unwrap();
        log.writer().append(b"again").unwrap().wait().unwrap();
        let expected = (0..20).map(|offset| record(1, offset)).chain([b"again".to_vec()]);
        assert!(log.read(0..).map(|found| found.unwrap().to_vec()).eq(expected));
    });
}

#[test]
#[ignore = "boots a QEMU guest"]
fn a_store_written_through_passthrough_survives_a_kill_and_opens_through_the_other_back_ends() {
    const GENERIC: &str = "/dev/ng0n1";
    in_guest(
        &[("DRIVER", "nvme"), ("NVME_OPTS", "mdts=5")],
        |_| {},
        || {
            shell("load-module vfio-pci; wait-for-namespace 2", 0, &[]);
            shell("barelog doctor /dev/ng0n1", 0, &["passthrough", "blocks of 512 bytes"]);
            let store = Store::create(GENERIC, options()).unwrap();
            assert_eq!(store.info().unwrap().backend, BackendKind::Passthrough);
            append_all(&store, 1);
            shell("echo other | barelog append /dev/nvme0n1 log", 1, &["is locked"]);
            shell("barelog nvme bind /dev/ng0n1", 1, &["held by a program"]);
            store.close().unwrap();
            assert_a_kill_loses_nothing_acknowledged(GENERIC);
            shell("barelog info /dev/ng0n1 --json", 0, &["passthrough"]);
            assert_holds_all("/dev/nvme0n1", 1);

            let copy =
                "barelog backup /dev/ng0n1 /tmp/backup; barelog restore /tmp/backup /dev/ng0n2
                        echo espresso | barelog append /dev/nvme0n2 orders
                        barelog verify /dev/ng0n2; barelog read /dev/ng0n2 orders";
            shell(copy, 0, &["espresso"]);
            shell("barelog nvme bind /dev/ng0n1", 0, &[]);
            assert_holds_all(FIRST, 1);
        },
    );
}
