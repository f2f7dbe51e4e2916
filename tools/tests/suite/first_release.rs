//! This command beside the real one of release 0.1, on the same files.

use std::path::Path;
use std::process::Command;

use crate::support::{Folder, MIB, Run, Running, noise, numbers};

const PARTITIONS: [&str; 3] = ["p", "large", "café"];

/// The command of release 0.1, with arguments that are split at spaces.
fn old_command(folder: &Folder, arguments: &str) -> Command {
    let release = std::env::var_os("BARELOG_RELEASE").expect("BARELOG_RELEASE is not set");
    let mut command = Command::new(Path::new(&release).join("barelog"));
    command.args(arguments.split(' ')).current_dir(folder.path(""));
    command
}

fn old(folder: &Folder, arguments: &str) -> Run {
    Run::of(&mut old_command(folder, arguments), "")
}

/// Appends lines one by one, and returns the writer while it still has the store.
fn writing(mut append: Command, lines: u64) -> Running {
    let mut writer = Running::start(append.arg("--acks"));
    for line in 0..lines {
        writer.send(format!("line {line}\n"));
        writer.line();
    }
    writer
}

/// A store `s` of release 0.1, whose writer was killed.
fn with_old_store() -> Folder {
    let folder = Folder::new();
    assert!(old(&folder, "--version").text().starts_with("barelog 0.1."));
    folder.write("numbers", numbers(0..300_000));
    folder.write("noise", noise(1, 3 * MIB));
    for arguments in [
        "create s --wal-size 1MiB",
        "append s p numbers",
        "append s large noise numbers --format raw",
        "append s gone numbers",
        "delete s gone",
        "trim s p --before 1000",
        "truncate s p --from 290000",
    ] {
        old(&folder, arguments).succeeds();
    }
    drop(writing(old_command(&folder, "append s café"), 20));
    folder
}

/// All records of a store, with their offsets and times, once it has verified.
fn contents(store: &str, run: impl Fn(&str) -> Run) -> [Vec<u8>; 3] {
    run(&format!("verify {store}")).succeeds();
    let read = |name| run(&format!("read {store} {name} --format json")).succeeds().stdout;
    PARTITIONS.map(read)
}

/// Asserts that both releases read the same from a store, and returns that.
#[track_caller]
fn agreed(folder: &Folder, store: &str) -> [Vec<u8>; 3] {
    let new = contents(store, |arguments| folder.run(arguments));
    assert!(new == contents(store, |arguments| old(folder, arguments)), "they differ on {store}");
    new
}

fn lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

#[test]
#[ignore = "needs BARELOG_RELEASE, a folder with the programs of release 0.1"]
fn soak_its_store_opens_whole_and_goes_back_to_it() {
    let folder = with_old_store();
    folder.keeps("s", || assert_eq!(agreed(&folder, "s").map(|it| lines(&it)), [289_000, 2, 20]));

    for arguments in [
        "append s p numbers",
        "append s large noise --format raw",
        "trim s p --before 200000",
        "compact s",
    ] {
        folder.run(arguments).succeeds();
    }
    drop(writing(folder.command("append s café"), 20));
    assert_eq!(agreed(&folder, "s").map(|it| lines(&it)), [390_000, 3, 40]);

    old(&folder, "append s p numbers").succeeds();
    assert_eq!(agreed(&folder, "s").map(|it| lines(&it)), [690_000, 3, 40]);
}

#[test]
#[ignore = "needs BARELOG_RELEASE, a folder with the programs of release 0.1"]
fn soak_each_restores_the_backup_of_the_other() {
    let folder = with_old_store();
    old(&folder, "backup s old.backup").succeeds();
    folder.run("restore old.backup new").succeeds();
    assert!(contents("new", |arguments| folder.run(arguments)) == agreed(&folder, "s"));

    folder.run("append new p numbers --compression zstd").succeeds();
    folder.run("backup new new.backup").succeeds();
    old(&folder, "restore new.backup back").succeeds();
    assert!(contents("new", |arguments| folder.run(arguments)) == agreed(&folder, "back"));
}

#[test]
#[ignore = "needs BARELOG_RELEASE, a folder with the programs of release 0.1"]
fn soak_it_refuses_what_is_new_and_leaves_that_untouched() {
    let folder = with_old_store();
    let before = agreed(&folder, "s");
    folder.run("upgrade s").succeeds();
    assert!(contents("s", |arguments| folder.run(arguments)) == before);
    folder.write("key", "17".repeat(32));
    folder.run("create new --wal-size 1MiB").succeeds();
    folder.run("create encrypted --wal-size 1MiB --key-file key").succeeds();
    folder.blank("sliced", 32 * MIB);
    folder.run("slice create sliced one two").succeeds();

    for store in ["s", "new", "encrypted", "sliced"] {
        for command in ["info @", "verify @", "checkpoint @", "append @ p numbers", "grow @"] {
            folder.keeps(store, || {
                drop(old(&folder, &command.replace('@', store)).fails("newer format"))
            });
        }
        folder.keeps(store, || drop(old(&folder, &format!("create {store}")).ends_with(1)));
    }
}

#[test]
#[ignore = "needs BARELOG_RELEASE, a folder with the programs of release 0.1"]
fn soak_the_two_never_write_one_store_at_once() {
    let folder = with_old_store();
    let writes = ["append s p numbers", "checkpoint s", "create s --force"];

    let mut owner = writing(old_command(&folder, "append s café"), 1);
    for arguments in writes.into_iter().chain(["upgrade s", "compact s"]) {
        folder.run(arguments).fails("locked");
    }
    owner.finish().succeeds();

    let mut owner = writing(folder.command("append s café"), 1);
    for arguments in writes {
        old(&folder, arguments).fails("locked");
    }
    owner.finish().succeeds();
    assert_eq!(agreed(&folder, "s").map(|it| lines(&it)), [289_000, 2, 22]);
}
