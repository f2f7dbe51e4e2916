//! `read` from the end and as a follower, and `append` of what it prints.

use crate::support::*;

fn lines(numbers: impl Iterator<Item = u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

/// Checks the selections of `read` on a partition `p` that has `numbers(10..100)`.
pub(crate) fn check_selections(read: impl Fn(&str) -> Run) {
    read("--last 3").prints(numbers(97..100));
    read("--last 0").prints("");
    read("--last 500").prints(numbers(10..100));
    read("--last 5 --count 2").prints(numbers(95..97));
    read("--last 2 --follow --count 2").prints(numbers(98..100));
    read("--reverse").prints(lines((10..100).rev()));
    read("--reverse --count 2").prints("99\n98\n");
    read("--reverse --last 2").prints("99\n98\n");
    read("--reverse --from 12").prints("12\n11\n10\n");
    read("--reverse --from 500 --count 1").prints("99\n");
    read("--reverse --since 2999-01-01").prints("");
    read("--reverse --from 3").fails("--from 10");
    read("--reverse --follow").ends_with(2);
    read("--last 1 --from 20").ends_with(2);
}

#[test]
fn last_and_reverse_select_from_the_end() {
    let folder = Folder::with_numbers(100);
    folder.run("trim s p --before 10").succeeds();
    check_selections(|options| folder.run(&format!("read s p {options}")));
}

#[test]
fn a_follower_lives_through_a_close_and_a_kill_and_ends_at_its_count() {
    let folder = Folder::with_numbers(1);
    let mut follower = folder.start("read s p --follow --count 5");
    assert_eq!(follower.line(), "0");
    folder.feed("append s p", "1\n").succeeds();
    assert_eq!(follower.line(), "1");
    for number in ["2", "3"] {
        let mut owner = folder.start("append s p --acks --wait 1m");
        owner.send(format!("{number}\n"));
        assert_eq!((owner.line(), follower.line()), (number.into(), number.into()));
        assert_eq!(folder.run("info s --json").says_nothing().json()["in_use"], true);
    }
    folder.feed("append s p --wait 1m", "4\n5\n").succeeds();
    follower.wait().prints("4\n");
}

#[test]
fn a_follower_ends_with_a_message_when_what_it_printed_is_truncated_or_deleted() {
    for (change, message) in [
        ("truncate s p --from 1", "truncated"),
        ("delete s p", "was deleted or replaced meanwhile"),
    ] {
        let folder = Folder::with_numbers(2);
        let mut follower = folder.start("read s p --follow");
        assert_eq!([follower.line(), follower.line()], ["0", "1"]);
        folder.run(change).succeeds();
        follower.wait().fails(message);
    }
}

#[test]
fn a_follower_leaves_out_records_that_come_later_and_are_older_than_since() {
    let folder = Folder::with_numbers(1);
    let mut follower = folder.start("read s p --follow --since 2900-01-01 --count 1");
    for year in [2700, 2800, 2901] {
        let line = format!(r#"{{"text": "{year}", "timestamp": "{year}-01-01T00:00:00Z"}}"#);
        folder.feed("append s p --format json", line).succeeds();
    }
    follower.wait().prints("2901\n");
}

#[test]
fn a_writer_waits_for_the_lock_only_as_long_as_it_was_told() {
    let folder = Folder::with_store();
    let mut first = folder.start("append s p --acks");
    first.send("0\n");
    assert_eq!(first.line(), "0");
    folder.feed("append s p --wait 50ms", "x\n").fails("locked");
    let mut second = folder.start("append s p --acks --wait 1m");
    second.send("2\n");
    first.send("1\n");
    first.finish().prints("1\n");
    second.finish().prints("2\n");
}

#[test]
fn json_carries_records_and_their_times_from_one_store_to_another() {
    let folder = Folder::with_numbers(3000);
    folder.feed("append s p --format raw", b"\xff\n\0").succeeds();
    folder.feed("append s p", "\n\"quoted\"\t\u{1b}é\n").succeeds();
    let printed = folder.run("read s p --format json").succeeds().stdout;
    folder.feed("append t p --format json --acks", &printed).prints(numbers(0..3003));
    folder.run("read t p --format json").prints(printed);
}

#[test]
fn a_bad_line_of_json_is_named_and_what_came_before_it_is_stored() {
    for bad in [
        "text",
        "{}",
        r#"{"text": "a", "base64": "YQ=="}"#,
        r#"{"base64": "?"}"#,
        r#"{"text": "a", "timestamp": "noon"}"#,
        r#"{"text": "a", "timestamp": "9999-12-31T23:59:59-01:00"}"#,
        r#"{"text": "a", "timestamp": "1969-01-01T00:00:00Z"}"#,
    ] {
        let (folder, good) = (Folder::with_store(), r#"{"text": "good"}"#);
        let run = folder.feed("append s p --format json", format!("{good}\n\n{bad}\n{good}\n"));
        run.fails("line 3 of standard input").says("1 record was stored");
        folder.run("read s p").prints("good\n");
    }
}

#[test]
fn compression_stays_with_the_partition_and_info_shows_both_sizes() {
    let folder = Folder::with_store();
    let text = include_str!("../../../docs/durability.md").repeat(10);
    folder.feed("append s p --compression zstd", &text).succeeds();
    folder.feed("append s p", &text).succeeds();
    folder.run("read s p").prints(text.repeat(2));
    let info = &folder.run("info s --json").json()["partitions"][0];
    let [stored, original] = ["bytes", "original_bytes"].map(|it| info[it].as_u64().unwrap());
    assert!(stored < text.len() as u64 && original >= 2 * text.len() as u64, "{info}");
    assert!(folder.run("info s").text().contains("zstd"));
    folder.run("append s p --compression none").succeeds();
    assert_eq!(folder.run("info s --json").json()["partitions"][0]["compression"], "none");
}
