//! `--key-file`, on every command.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use barelog::{Key, Options, Store};

use crate::support::*;

const ONE: &str = "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF";
const COMMANDS: [&str; 14] = [
    "read s p",
    "info s",
    "verify s",
    "dump s",
    "backup s b",
    "salvage s saved",
    "append s p",
    "checkpoint s",
    "trim s p --before 1",
    "truncate s p --from 2",
    "grow s",
    "compact s",
    "upgrade s",
    "delete s p",
];

fn encrypted() -> Folder {
    let folder = Folder::new();
    folder.write("one", format!("{ONE}\n"));
    folder.write("two", "7".repeat(64));
    folder.feed("append s p --key-file one --compression zstd", numbers(0..20_000)).succeeds();
    folder
}

#[test]
fn every_command_works_with_the_key_and_refuses_another_or_none() {
    let folder = encrypted();
    folder.keeps("s", || {
        for command in COMMANDS {
            folder.run(command).fails("key is missing").says("--key-file");
            let run = folder.run(&format!("{command} --key-file two")).fails("wrong key");
            assert!(!run.stderr.contains("7777"));
        }
    });
    assert!(!folder.path("b").exists() && !folder.path("saved").exists());
    assert_eq!(folder.run("info s --json --key-file one").json()["encrypted"], true);
    for command in COMMANDS {
        folder.run(&format!("--key-file one {command}")).succeeds();
    }
    folder.run("restore b r").fails("key is missing").says("--key-file");
    folder.run("restore b r --key-file two").fails("wrong key");
    assert!(!folder.path("r").exists());
    folder.run("restore b r --key-file one").succeeds();
    for copy in ["r", "saved"] {
        folder.run(&format!("read {copy} p")).fails("key is missing");
        folder.run(&format!("read {copy} p --key-file one")).prints(numbers(0..20_000));
    }
}

#[test]
fn a_bad_key_file_is_refused_without_being_shown_and_a_pipe_is_read_once() {
    let folder = encrypted();
    for text in ["", &ONE[1..], &ONE.replace('a', "g"), &ONE.repeat(2)] {
        folder.write("bad", text);
        let run = folder.run("create new --key-file bad").fails("64 hexadecimal digits");
        assert!(!run.stderr.contains("445566") && !folder.path("new").exists());
    }
    folder.run("info s --key-file /dev/zero").fails("64 hexadecimal digits");
    folder.run("info s --key-file absent").fails("\"absent\"");
    folder.feed("trim s p --before 5 --key-file /dev/stdin", ONE).succeeds();
}

#[test]
fn rekey_changes_the_key_and_a_restore_encrypts_a_plain_store() {
    let folder = encrypted();
    folder.keeps("s", || drop(folder.run("rekey s --new-key-file two").fails("key is missing")));
    folder.run("rekey s --key-file one --new-key-file two").succeeds();
    folder.run("read s p --key-file one").fails("wrong key");
    folder.run("read s p --key-file two").prints(numbers(0..20_000));

    folder.feed("append plain p", "word\n").succeeds();
    folder.feed("append plain p --key-file one", "secret\n").fails("not encrypted");
    folder.run("rekey plain --new-key-file two").fails("to encrypt it, restore a backup");
    folder.run("backup plain b").succeeds();
    folder.run("restore b r --key-file one").succeeds();
    folder.run("read r p").fails("key is missing");
    folder.run("read r p --key-file one").prints("word\n");
}

/// The bytes of a key that is nowhere in memory until the library has read it.
fn key_byte(index: usize) -> u8 {
    (std::hint::black_box(index) * 37 + 11) as u8
}

/// Whether the key lies in this process's private memory, as bytes or as digits.
fn key_is_in_memory() -> bool {
    let digit = |index: usize| {
        b"0123456789abcdef"[usize::from(key_byte(index / 2)) >> (4 - index % 2 * 4) & 15]
    };
    let (memory, maps) =
        (File::open("/proc/self/mem").unwrap(), fs::read_to_string("/proc/self/maps").unwrap());
    let mut found = false;
    for line in maps.lines().filter(|line| line.contains(" rw-p ")) {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        if memory.read_exact_at(&mut bytes, start).is_ok() {
            for form in [&key_byte as &dyn Fn(usize) -> u8, &digit] {
                let is_at =
                    |at: usize| (0..32).all(|index| bytes.get(at + index) == Some(&form(index)));
                found |= memchr::memchr_iter(form(0), &bytes).any(is_at);
            }
        }
        bytes.fill(0);
        std::hint::black_box(&bytes);
    }
    found
}

#[test]
fn a_key_is_wiped_from_memory_with_the_store() {
    in_own_process(|| {
        let folder = Folder::new();
        let mut file = File::create(folder.path("key")).unwrap();
        (0..32).for_each(|index| write!(file, "{:02x}", key_byte(index)).unwrap());
        assert!(!key_is_in_memory());
        let options =
            Options::default().memory_budget(4 << 20).key(Key::read(folder.path("key")).unwrap());
        let store = Store::create(folder.path("s"), options).unwrap();
        store.partition("p").unwrap().writer().append(b"record").unwrap().wait().unwrap();
        store.backup(folder.path("b"), |_| {}).unwrap();
        assert!(key_is_in_memory());
        store.close().unwrap();
        assert!(!key_is_in_memory());
    });
}
