//! Damage gives the right data, or a report with its place and exit status 3.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::support::*;

const BLOCK: usize = 4096;

fn overwrite(folder: &Folder, at: usize, bytes: &[u8]) {
    let file = File::options().write(true).open(folder.path("s")).unwrap();
    file.write_all_at(bytes, at as u64).unwrap();
}

/// Flips a bit in the last copy of these bytes, and returns where.
fn flip_within(folder: &Folder, bytes: &[u8]) -> usize {
    let at = place_of(bytes, &folder.read("s"));
    overwrite(folder, at, &[bytes[0] ^ 1]);
    at
}

#[test]
fn a_flipped_or_zeroed_block_gives_the_right_data_or_a_report() {
    let folder = Folder::with_store();
    let mut expected = Vec::new();
    for lines in [numbers(0..3000).into(), [noise(1, 100_000), vec![b'\n']].concat(), b"a\n".into()]
    {
        folder.feed("append s p", &lines).succeeds();
        expected.extend::<Vec<u8>>(lines);
    }
    let image = folder.read("s");
    let (mut random, mut parts) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    let written = image.chunks(BLOCK).enumerate().filter(|(_, block)| **block != [0; BLOCK]);
    for (start, block) in written.map(|(number, block)| (number * BLOCK, block)) {
        let mut flipped = block.to_vec();
        let used = block.iter().rposition(|&byte| byte != 0).unwrap();
        flipped[random.usize(..=used)] ^= 1 << random.u8(..8);
        for bad in [&flipped[..], &[0; BLOCK]] {
            overwrite(&folder, start, bad);
            let (read, verify) = (folder.run("read s p"), folder.run("verify s --json"));
            let damage = verify.json()["damage"].as_array().unwrap().clone();
            verify.ends_with(if damage.is_empty() { 0 } else { 3 });
            if read.status == Some(0) {
                read.prints(&expected);
            } else {
                assert!(expected.starts_with(&read.ends_with(3).says("at bytes").stdout));
                assert!(!damage.is_empty(), "verify missed the block at {start}");
            }
            for found in damage {
                let bound = |name| found["bytes"][name].as_u64().unwrap() as usize;
                assert!(bound("start") < start + BLOCK && start < bound("end"), "{start}: {found}");
                parts.insert(found["part"].as_str().unwrap().to_owned());
            }
        }
        overwrite(&folder, start, block);
    }
    for part in ["superblock", "catalog", "records"] {
        assert!(parts.contains(part), "no {part} was hit, only {parts:?}");
    }
}

#[test]
fn read_stops_at_the_first_damage_and_can_start_behind_it() {
    let folder = Folder::with_store();
    let body = noise(1, 100_000);
    for record in [&b"before"[..], &body, b"after"] {
        folder.feed("append s p", record).succeeds();
    }
    flip_within(&folder, &body[50_000..50_100]);
    let run = folder.run("read s p").ends_with(3).says("partition \"p\", offsets 1..2");
    assert_eq!(run.text(), "before\n");
    folder.run("read s p --from 2").prints("after\n");
    assert!(folder.run("verify s").ends_with(3).text().contains("found intact: 2 records"));
    let unread = folder.command("verify s").stdout(closed_pipe()).output().unwrap();
    Run::from(unread).ends_with(3);
}

#[test]
fn a_torn_tail_is_reported_and_is_not_damage() {
    let folder = Folder::with_store();
    crash_after(&folder, &[b"first", b"the torn one"]);
    flip_within(&folder, b"the torn one");
    folder.run("verify s").succeeds().says("torn tail");
    folder.run("read s p").prints("first\n").says("torn tail");
    folder.feed("append s p --acks", "next").prints("1\n").says("torn tail").says("was cut");
}

#[test]
fn damage_within_the_wal_stops_every_open_and_changes_nothing() {
    let folder = Folder::with_store();
    crash_after(&folder, &[b"first", b"the rotten one", b"third", b"fourth"]);
    flip_within(&folder, b"the rotten one");
    folder.keeps("s", || {
        for arguments in ["read s p", "info s", "append s p", "checkpoint s", "delete s p"] {
            folder.run(arguments).ends_with(3).says("damage in the WAL at bytes");
        }
        assert_eq!(folder.run("verify s --json").ends_with(3).json()["damage"][0]["part"], "WAL");
    });
}

#[test]
fn a_lost_superblock_copy_is_reported_and_a_checkpoint_repairs_it() {
    let folder = Folder::with_numbers(3);
    overwrite(&folder, 0, &[0; BLOCK]);
    folder.run("read s p").prints(numbers(0..3)).says("nothing is lost");
    folder.run("verify s").ends_with(3);
    folder.run("checkpoint s").succeeds().says("repaired");
    folder.run("verify s").succeeds();
}
