//! `salvage`, `grow` and `dump`, and the command's own manual.

use std::fs;

use serde_json::{Value, json};

use crate::support::disk::Disk;
use crate::support::*;

fn zero_block_of(folder: &Folder, bytes: &[u8]) {
    let mut image = folder.read("s");
    let at = place_of(bytes, &image) / 4096 * 4096;
    image[at..at + 4096].fill(0);
    folder.write("s", image);
}

#[test]
fn a_store_that_does_not_open_is_dumped_and_salvaged_and_stays_untouched() {
    let folder = Folder::with_numbers(3);
    crash_after(&folder, &[b"before", b"the victim", b"after", b"last"]);
    zero_block_of(&folder, b"the victim");
    folder.keeps("s", || {
        folder.run("checkpoint s").ends_with(3).says("`barelog salvage`");
        let dump = folder.run("dump s").succeeds();
        assert!(dump.text().contains("append 3..4") && dump.text().contains("append 5..6"));
        assert!(!dump.text().contains("append 4..5"));
        let salvage = folder.run("salvage s t").ends_with(3).says("t is a sound store now");
        assert!(salvage.text().contains("lost: partition \"p\", offsets 4..5\n"));
    });
    let lost = json!([{"partition": "p", "offsets": {"start": 4, "end": 5}}]);
    let report = folder.run("salvage s u --json").ends_with(3).json();
    assert_eq!((&report["lost"], &report["records"]), (&lost, &json!(6)));
    assert_eq!(folder.run("verify t --json").succeeds().json()["lost"], lost);
    let read = folder.run("read t p").ends_with(3).says("lost").says("--from 5");
    assert_eq!(read.text(), "0\n1\n2\nbefore\n");
    folder.run("read t p --from 5").prints("after\nlast\n");
    folder.feed("append t p --acks", "next").prints("7\n");
}

#[test]
fn a_store_whose_first_mib_is_zeroed_is_refused_untouched_and_salvaged_under_its_names() {
    for has_mirrors in [true, false] {
        let folder = Folder::with_numbers(1000);
        let large = noise(1, 3 * MIB);
        folder.feed("append s photos --format raw", &large).succeeds();
        folder.run("backup s b").succeeds();
        let mut image = folder.read("s");
        image[..MIB].fill(0);
        // A store of release 0.1 has no mirrors of its superblock.
        let blocks = image.chunks_mut(4096).filter(|block| block.starts_with(b"barelog\0"));
        blocks.filter(|_| !has_mirrors).for_each(|mirror| mirror.fill(0));
        folder.write("s", image);

        folder.keeps("s", || {
            for arguments in ["append s p", "create s", "restore b s", "read s p", "info s"] {
                folder
                    .feed(arguments, "a\n")
                    .ends_with(3)
                    .says("`barelog salvage`")
                    .names_once("s");
            }
            // Only a mirror can show that the catalog which was found is the last.
            let status = if has_mirrors { 0 } else { 3 };
            let report = folder.run("salvage s t --json").ends_with(status).json();
            assert_eq!((&report["lost"], &report["records"]), (&json!([]), &json!(1001)));
        });
        folder.run("verify t").succeeds();
        folder.run("read t p").prints(numbers(0..1000));
        folder.run("read t photos --format raw").prints(large);

        folder.run("create s").says("--force");
        folder.run("restore b s --force").succeeds();
    }
}

#[test]
fn a_salvage_of_a_sound_store_loses_nothing_and_overwrites_nothing() {
    let folder = Folder::with_numbers(1000);
    assert_eq!(folder.run("salvage s t --json").succeeds().says_nothing().json()["complete"], true);
    folder.run("read t p --format json").prints(folder.run("read s p --format json").stdout);
    folder.write("notes", "dear diary");
    for (name, arguments, message) in [
        ("t", "salvage s t", "\"t\": the place for the new store is not blank"),
        ("notes", "salvage s notes", "\"notes\": the place for the new store is not blank"),
        ("notes", "salvage notes u", "notes: it is not a barelog store"),
        ("s", "salvage s s", "no store is made"),
    ] {
        folder.keeps(name, || drop(folder.run(arguments).fails(message)));
    }
    assert!(!folder.path("u").exists());
}

#[test]
fn dump_gives_the_place_of_a_record_and_shows_superblocks_that_are_both_damaged() {
    let folder = Folder::with_store();
    folder.feed("append s p", "a needle").succeeds();
    let dump = folder.run("dump s --json").succeeds();
    let mut lines = dump.text().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let span = lines.find(|line| line["kind"] == "span").unwrap();
    let [start, end] =
        ["start", "end"].map(|edge| span["bytes"][0][edge].as_u64().unwrap() as usize);
    let mut image = folder.read("s");
    assert!(image[start..end].ends_with(b"a needle"));
    [40, 65536 + 40].into_iter().for_each(|at| image[at] ^= 1);
    folder.write("s", image);
    let dump = folder.run("dump s").succeeds();
    assert_eq!(dump.text().matches("damaged").count(), 2);
    assert!(dump.text().contains("\"p\": offsets 0..1"), "a mirror leads to the catalog");
}

#[test]
fn a_full_store_names_grow_and_takes_more_after_it() {
    let folder = Folder::new();
    folder.run("create s --size 4MiB").succeeds();
    let lines = [noise(0, 9999), vec![b'\n']].concat().repeat(400);
    folder.feed("append s p", &lines).fails("`barelog grow`");
    folder.keeps("s", || drop(folder.run("grow s --size 3MiB").fails("nothing is changed")));
    assert_eq!(folder.run("grow s --size 16MiB --json").succeeds().json()["max_size"], 16 << 20);
    folder.feed("append s p", &lines).succeeds();
    folder.run("grow s").prints("").says_nothing();
    assert_eq!(folder.run("info s --json").json()["max_size"], Value::Null);
}

/// `t` is what `--force` would replace, and `image` holds its bytes.
fn assert_bad_backups_are_refused(folder: &Folder, image: &str) {
    folder.feed("append s p", noise(0, 3 * MIB)).succeeds();
    assert_eq!(folder.run("backup s b --json").succeeds().json()["records"], 1);
    folder.feed("append t kept", "the old store").succeeds();
    let good = folder.read("b");
    let mut damaged = good.clone();
    damaged[3 * MIB] ^= 1;
    for (bad, status) in [(&good[..3 * MIB], 1), (&good[..good.len() - 1], 1), (&damaged[..], 3)] {
        folder.write("b", bad);
        folder.keeps(image, || drop(folder.run("restore b t --force").ends_with(status)));
    }
    folder.run("read t kept").prints("the old store\n");
    folder.write("b", good);
    assert_eq!(folder.run("restore b t --force --json").succeeds().json()["bytes"], 3 * MIB);
}

#[test]
fn a_cut_or_damaged_backup_leaves_a_store_untouched_even_by_force() {
    let folder = Folder::with_store();
    folder.run("create t --wal-size 1MiB").succeeds();
    assert_bad_backups_are_refused(&folder, "t");
}

#[test]
#[ignore = "needs root"]
fn a_cut_or_damaged_backup_leaves_a_block_device_untouched_even_by_force() {
    let folder = Folder::with_store();
    let _disk = Disk::new(&folder.blank("image", 16 * MIB), 512).linked_as(&folder.path("t"));
    folder.run("create t").succeeds();
    assert_bad_backups_are_refused(&folder, "image");
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = folder.run(&format!("completions {shell}")).succeeds();
        assert!(script.text().contains("salvage") && script.text().contains("wal-size"));
    }
    Run::of(&mut folder.shell("\"$0\" completions bash | bash -n"), "").succeeds();
    assert!(folder.run("man").succeeds().text().contains(".TH barelog 1"));
    folder.run("man pages").prints("");
    let page = fs::read_to_string(folder.path("pages/barelog-salvage.1")).unwrap();
    assert!(page.contains("saved.barelog"));
}
