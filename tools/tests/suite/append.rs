//! What `append` makes of its input.

use std::fs::File;
use std::io::Write;

use barelog::limits::MAX_PAYLOAD;

use crate::support::*;

#[test]
fn every_byte_of_a_line_is_kept() {
    let folder = Folder::new();
    let input = b"\xef\xbb\xbfbom\r\n\n\0\n \t\xff\xfe \n\rlast";
    folder.feed("append s p --acks", input).prints(numbers(0..5)).says_nothing();
    folder.run("read s p").prints([&input[..], b"\n"].concat());
}

#[test]
fn files_go_in_order_and_their_last_lines_stay_apart() {
    let folder = Folder::with_store();
    folder.write("one", "a\nb");
    folder.write("empty", "");
    folder.feed("append s p one empty - one", "c").prints("");
    folder.run("read s p").prints("a\nb\nc\na\nb\n");
}

#[test]
fn raw_makes_a_record_of_each_file() {
    let folder = Folder::with_store();
    folder.write("one", "a\nb\n");
    folder.write("empty", "");
    folder.feed("append s p --format raw --acks one empty -", "c").prints(numbers(0..3));
    folder.run("read s p").prints("a\nb\n\n\nc\n");
}

#[test]
fn there_may_be_more_files_than_descriptors() {
    let folder = Folder::with_store();
    (0..200).for_each(|number| folder.write(&format!("f{number:03}"), format!("{number}")));
    Run::of(&mut folder.shell("ulimit -n 64 && exec $0 append s p f*"), "").succeeds();
    folder.run("read s p").prints(numbers(0..200));
}

#[test]
fn no_input_makes_an_empty_partition() {
    let folder = Folder::with_store();
    folder.run("append s p --acks").prints("");
    assert_eq!(folder.offsets("p"), Some(0..0));
}

#[test]
fn a_line_is_acknowledged_without_waiting_for_more() {
    let folder = Folder::with_store();
    let mut append = folder.start("append s p --acks");
    append.send("first\nsec");
    assert_eq!(append.line(), "0");
    append.send("ond\n");
    assert_eq!(append.line(), "1");
    append.finish().prints("");
    folder.run("read s p").prints("first\nsecond\n");
}

#[test]
fn millions_of_empty_lines_are_as_many_records() {
    let folder = Folder::with_store();
    folder.write("input", vec![b'\n'; 3 * MIB]);
    folder.run("append s p input").succeeds();
    assert_eq!(folder.offsets("p"), Some(0..3 << 20));
}

#[test]
fn a_line_may_reach_the_limit_and_not_pass_it() {
    let folder = Folder::with_store();
    let kept = [&b"a\n"[..], &noise(1, MAX_PAYLOAD), b"\nb\n"].concat();
    folder.write("input", [&kept[..], &noise(2, MAX_PAYLOAD + 1), b"\nc\n"].concat());
    let run = folder.run("append s p input").fails("line 4 of \"input\" is too long");
    run.says("64 MiB").says("3 records were stored, and the rest is not stored");
    folder.run("read s p").prints(kept);
}

#[test]
fn endless_input_is_refused_and_what_came_before_is_stored() {
    let folder = Folder::with_store();
    folder.write("one", "a");
    for (format, cause) in [("lines", "is too long"), ("raw", "is too large")] {
        let run = folder.run(&format!("append s {format} --format {format} one /dev/zero one"));
        run.fails(cause).says("64 MiB").says("1 record was stored");
        folder.run(&format!("read s {format}")).prints("a\n");
    }
}

#[test]
fn a_first_file_over_the_limit_makes_no_store() {
    let folder = Folder::new();
    folder.blank("huge", MAX_PAYLOAD + 1);
    folder.run("append s p --format raw huge").fails("\"huge\" is too large").says("64 MiB");
    assert!(!folder.path("s").exists());
}

#[test]
fn all_files_are_checked_before_anything_changes() {
    let folder = Folder::with_numbers(3);
    folder.write("good", "a\n");
    folder.keeps("s", || {
        folder.run("append s p good missing").fails("cannot read \"missing\": No such file");
        folder.run("append s p good .").fails("is a directory");
        folder.run("append s p good ./s").fails("is the store itself");
    });
    folder.run("append new p good missing").fails("0 records were stored");
    assert!(!folder.path("new").exists());
}

#[test]
fn a_store_is_made_only_where_the_path_does_not_exist() {
    let folder = Folder::new();
    for size in [0, 4 * MIB] {
        folder.blank("s", size);
        folder.keeps("s", || drop(folder.feed("append s p", "a").fails("`barelog create`")));
    }
}

#[test]
fn a_full_store_takes_the_lines_that_fit_and_more_after_a_trim() {
    let folder = Folder::new();
    folder.run("create s --size 2MiB").succeeds();
    // All of this is at hand at once, and is more than the store can hold.
    folder.write("input", numbers(0..160_000));
    let run = folder.run("append s p input --acks").fails("the store is full");
    let stored = folder.offsets("p").unwrap().end;
    assert!(stored > 90_000, "only {stored}");
    assert_eq!(run.text(), numbers(0..stored));
    run.says(&format!("{stored} records were stored, and the rest is not stored"));
    folder.run("read s p").prints(numbers(0..stored));

    folder.run(&format!("trim s p --before {stored}")).succeeds();
    folder.feed("append s p", numbers(0..50_000)).succeeds();
    folder.run("read s p").prints(numbers(0..50_000));
}

#[test]
fn a_closed_pipe_ends_it_quietly_but_not_as_done() {
    let folder = Folder::with_store();
    let (input, mut feed) = std::io::pipe().unwrap();
    feed.write_all(b"a\n").unwrap();
    let mut append = folder.command("append s p --acks");
    let run = Run::from(append.stdin(input).stdout(closed_pipe()).output().unwrap());
    run.ends_with(141).says_nothing();
    folder.run("read s p").prints("a\n").says_nothing();
}

#[test]
fn acknowledgements_that_cannot_be_printed_are_a_failure() {
    let folder = Folder::with_store();
    folder.write("input", "a\n");
    let full = File::options().write(true).open("/dev/full").unwrap();
    let run = Run::from(folder.command("append s p --acks input").stdout(full).output().unwrap());
    run.fails("cannot write to standard output").says("1 record was stored, and some more may be");
}
