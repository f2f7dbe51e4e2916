//! The commands other than `append`, and what all of them share.

use std::fs::File;
use std::io::Read;
use std::time::SystemTime;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn sizes_are_read_as_people_type_them() {
    let folder = Folder::new();
    for (text, bytes) in [
        ("64MiB", 64u64 << 20),
        ("64m", 64 << 20),
        ("64 M", 64 << 20),
        ("1.5 GB", 1_500_000_000),
        ("1.5gib", 3 << 29),
        ("4096k", 4 << 20),
        ("5000000", 5_000_000),
    ] {
        let mut create = folder.command("create s --force --wal-size 1m --size");
        Run::of(create.arg(text), "").prints("");
        assert_eq!(folder.run("info s --json").json()["max_size"], bytes, "{text}");
    }
}

#[test]
fn wrong_usage_has_its_own_status_and_makes_nothing() {
    let folder = Folder::new();
    let long_name = format!("append s {}", "n".repeat(256));
    for (arguments, message) in [
        ("create s --size lots", "64MiB"),
        ("create s --size 1,5g", "64MiB"),
        ("create s --size 99999999999T", "64MiB"),
        ("create s --io fast", "uring"),
        ("append s", "<PARTITION>"),
        ("append s ", "1 to 255 bytes"),
        (&long_name, "1 to 255 bytes"),
        ("trim s p", "--before"),
    ] {
        assert!(folder.run(arguments).ends_with(2).says(message).stdout.is_empty());
    }
    folder.run("create s --size 1k").fails("choose a larger size");
    assert!(!folder.path("s").exists());
}

#[test]
fn create_destroys_a_store_only_by_force() {
    let folder = Folder::with_numbers(3);
    folder.keeps("s", || drop(folder.run("create s").fails("already holds").says("--force")));
    folder.run("create s --force --wal-size 1m").succeeds();
    assert_eq!(folder.offsets("p"), None);
}

#[test]
fn read_takes_a_start_and_a_count() {
    let folder = Folder::with_numbers(10);
    folder.run("read s p --from 7").prints("7\n8\n9\n").says_nothing();
    folder.run("read s p --from 3 --count 2 --format raw").prints("34");
    folder.run(&format!("read s p --from 9 --count {}", u64::MAX)).prints("9\n");
    folder.run("read s p --count 0").prints("");
    folder.run("read s p --from 99").prints("");
}

#[test]
fn json_loses_no_byte_of_a_record() {
    let folder = Folder::with_store();
    let before = SystemTime::now();
    folder.feed("append s p", b"caf\xc3\xa9 \"\x1b\xc2\x9b\x7f\n\xff\0\n").succeeds();
    let run = folder.run("read s p --format json").succeeds();
    assert!(!run.text().contains(|found: char| found.is_control() && found != '\n'));
    let records: Vec<Value> = run.text().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(records[0]["text"], "café \"\x1b\u{9b}\x7f");
    assert_eq!(BASE64_STANDARD.decode(records[1]["base64"].as_str().unwrap()).unwrap(), b"\xff\0");
    assert_eq!(records[1]["offset"], 1);
    let time = humantime::parse_rfc3339(records[1]["timestamp"].as_str().unwrap()).unwrap();
    assert!((before..SystemTime::now()).contains(&time));
}

#[test]
fn info_and_verify_describe_the_store() {
    let folder = Folder::with_numbers(10);
    let info = folder.run("--io sync info s --json").succeeds().json();
    assert_eq!((&info["backend"], &info["format_version"]), (&json!("sync"), &json!(1)));
    let expected = json!([{
        "name": "p", "first_offset": 0, "next_offset": 10, "bytes": 66, "lowest_hold": null,
        "positions": {}, "holds": {}, "retention": {"max_age_seconds": null, "max_bytes": null},
        "original_bytes": 66, "compression": "none",
    }]);
    assert_eq!(info["partitions"], expected);
    let found = folder.run("verify s --json").succeeds().json();
    assert_eq!((&found["records"], &found["damage"]), (&json!(10), &json!([])));
    folder.run("verify s").prints("no damage; found intact: 10 records (10 B) in 1 partition\n");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let (folder, name) = (Folder::with_store(), "a\x1b[2J\n\u{9b}\u{202e}é");
    folder.run(&format!("append s {name}")).succeeds();
    assert!(folder.run("info s").text().ends_with("a\\u{1b}[2J\\n\\u{9b}\\u{202e}é\n"));
    assert_eq!(folder.offsets(name), Some(0..0));
    for arguments in [format!("read s x{name}"), format!("info {name}")] {
        assert!(!folder.run(&arguments).ends_with(1).stderr.contains(['\x1b', '\u{9b}']));
    }
}

#[test]
fn trim_keeps_exactly_the_records_from_its_offset() {
    let folder = Folder::with_numbers(10);
    folder.run("trim s p --before 4").prints("").says_nothing();
    folder.run("trim s p --before 2").succeeds();
    folder.run("read s p --count 2").prints("4\n5\n");
    folder.run("read s p --from 3").fails("was trimmed").says("--from 4");
    folder.run("trim s p --before 20").succeeds();
    folder.feed("append s p --acks", "a").prints("20\n");
}

#[test]
fn truncate_gives_the_offsets_out_again() {
    let folder = Folder::with_numbers(10);
    folder.run("truncate s p --from 99").succeeds();
    assert_eq!(folder.offsets("p"), Some(0..10));
    folder.run("truncate s p --from 2").prints("").says_nothing();
    folder.feed("append s p --acks", "new").prints("2\n");
    folder.run("read s p").prints("0\n1\nnew\n");
}

#[test]
fn a_deleted_partition_starts_again_at_zero() {
    let folder = Folder::with_numbers(10);
    folder.run("delete s p").prints("").says_nothing();
    assert_eq!(folder.offsets("p"), None);
    folder.feed("append s p --acks", "new").prints("0\n");
    folder.run("read s p").prints("new\n");
}

#[test]
fn after_a_kill_looking_writes_nothing_and_a_checkpoint_recovers() {
    let folder = Folder::with_store();
    crash_after(&folder, &[b"a", b"b"]);
    folder.keeps("s", || {
        folder.run("read s p").prints("a\nb\n").says("unconfirmed");
        folder.run("verify s").succeeds().says("unconfirmed");
        assert_eq!(folder.run("info s --json").json()["clean"], false);
    });
    folder.run("checkpoint s").prints("");
    folder.run("read s p").prints("a\nb\n").says_nothing();
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = Folder::with_numbers(100_000);
    for arguments in ["read s p", "read s p --format json", "info s", "verify s"] {
        let output = folder.command(arguments).stdout(closed_pipe()).output().unwrap();
        Run::from(output).succeeds().says_nothing();
    }
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let folder = Folder::with_numbers(1);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = folder.command("read s p").stdout(full).output().unwrap();
    Run::from(output).fails("cannot write to standard output");
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let folder = Folder::with_store();
    folder.write("input", numbers(0..1000));
    folder.run("append s p input").prints("").says_nothing();

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut append = folder.command("append s p input");
    assert!(append.env("TERM", "xterm").stderr(terminal.slave).status().unwrap().success());
    drop(append);
    let mut shown = Vec::new();
    // A terminal whose other side is closed ends with an error.
    File::from(terminal.master).read_to_end(&mut shown).unwrap_err();
    assert!(String::from_utf8(shown).unwrap().contains("stored "));
}
