//! `compact` and `upgrade`, and what `info` says of the space.

use std::fs;

use crate::support::*;

#[test]
fn compact_shortens_a_file_with_its_wal_and_info_accounts_for_every_byte() {
    let folder = Folder::new();
    let options = barelog::Options::default().wal_size(16 << 20);
    barelog::Store::create(folder.path("s"), options).unwrap().close().unwrap();
    folder.feed("append s p", numbers(0..1_000_000)).succeeds();
    folder.run("trim s p --before 999000").succeeds();

    let report = folder.run("compact s --json").succeeds().json();
    let length = fs::metadata(folder.path("s")).unwrap().len();
    assert!(report["before"]["size"].as_u64().unwrap() > 16 << 20 && length < 2 << 20, "{report}");
    let info = folder.run("info s --json").succeeds().json();
    let parts = ["superblocks", "wal", "used", "dead", "unused"].map(|part| info[part].as_u64());
    assert_eq!(parts.into_iter().sum::<Option<u64>>(), Some(length));
    folder.run("read s p").prints(numbers(999_000..1_000_000));
    folder.run("verify s").succeeds();
    folder.run("compact missing").fails("missing").names_once("missing");
}

#[test]
fn upgrade_works_once_and_then_changes_nothing() {
    let folder = Folder::new();
    let packed = include_bytes!("../../../engine/tests/compatibility/format-1/crashed.zlib");
    folder.write("s", miniz_oxide::inflate::decompress_to_vec_zlib(packed).unwrap());
    let info = || folder.run("info s --json").succeeds().json();
    folder.run("compact s").succeeds();
    let before = info();
    assert_eq!(before["can_upgrade"], true);

    folder.run("upgrade s").succeeds();
    assert_eq!(info()["can_upgrade"], false);
    assert_eq!(info()["partitions"], before["partitions"]);
    folder.keeps("s", || drop(folder.run("upgrade s").succeeds().says("already")));
    folder.run("verify s").succeeds();
}
