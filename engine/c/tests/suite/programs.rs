//! C programs, built against the installed library.

use std::fs::{self, File};

use crate::header::{name_in, prototypes};
use crate::{Prefix, output};

/// Builds the example, and passes more than a WAL of jobs through it to two consumers.
fn run_the_example(prefix: &Prefix, options: &[&str]) {
    prefix.copy("examples/queue.c");
    prefix.build("queue", options);
    let jobs: Vec<_> = (0..600).map(|job| format!("{job:>width$}\n", width = job * 7)).collect();
    fs::write(prefix.join("jobs"), jobs.concat()).unwrap();
    let input = File::open(prefix.join("jobs")).unwrap();
    let printed = output(prefix.valgrind("queue").args(["put", "store"]).stdin(input));
    assert_eq!(printed, "600 are durable\n");

    assert!(
        output(prefix.valgrind("queue").args(["take", "store", "a", "5"])) == jobs[..5].concat()
    );
    let take = |consumer, count| {
        output(prefix.command(prefix.join("queue")).args(["take", "store", consumer, count]))
    };
    assert!(take("b", "3") == jobs[5..8].concat(), "what all have seen is not trimmed");
    assert!(take("a", "1000") == jobs[5..].concat());
    assert!(take("b", "1000") == jobs[8..].concat());
    assert_eq!(take("a", "1"), "");
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn example_is_clean_under_valgrind_with_the_shared_library() {
    let prefix = Prefix::new();
    fs::remove_file(prefix.join("lib/libbarelog.a")).unwrap();
    run_the_example(&prefix, &[]);
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn example_is_clean_under_valgrind_with_the_static_library() {
    let prefix = Prefix::new();
    for shared in ["lib/libbarelog.so", "lib/libbarelog.so.0"] {
        fs::remove_file(prefix.join(shared)).unwrap();
    }
    run_the_example(&prefix, &["--static"]);
}

/// A line of C for each pointer of each function, which passes null for that one. The others get
/// the variable of their name in `misuse.c`.
fn calls_with_null() -> String {
    let mut calls = String::new();
    for (function, parameters) in prototypes() {
        let names: Vec<_> = parameters.iter().map(|parameter| name_in(parameter)).collect();
        for (index, parameter) in parameters.iter().enumerate() {
            if !parameter.contains('*') || names[index] == "options" {
                continue;
            }
            let argument = |(other, parameter): (usize, &String)| match names[other] {
                _ if other == index => "NULL".into(),
                name if parameter.contains('*') => name.into(),
                _ => String::from("1"),
            };
            let arguments: Vec<_> = parameters.iter().enumerate().map(argument).collect();
            let call = format!("{function}({})", arguments.join(", "));
            calls += &match function.ends_with("_free") {
                true => format!("{call};\n"),
                false => format!("FAILS(NULL_POINTER, \"`{}`\", {call});\n", names[index]),
            };
        }
    }
    calls
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn misuse_gets_a_typed_error_and_changes_nothing() {
    let (prefix, calls) = (Prefix::new(), calls_with_null());
    assert!(calls.lines().count() > 100, "{calls}");
    fs::write(prefix.join("calls_with_null.h"), calls).unwrap();
    prefix.copy("tests/suite/support.h");
    prefix.copy("tests/suite/misuse.c");
    prefix.build("misuse", &[]);
    output(&mut prefix.valgrind("misuse"));
}

#[test]
#[ignore = "needs a C compiler and pkg-config"]
fn a_host_that_logs_to_its_closed_standard_streams_writes_to_nothing_of_the_store() {
    let prefix = Prefix::new();
    prefix.copy("tests/suite/support.h");
    prefix.copy("tests/suite/closed_streams.c");
    prefix.build("closed_streams", &[]);
    output(&mut prefix.command(prefix.join("closed_streams")));
}

#[test]
#[ignore = "needs a C compiler and pkg-config"]
fn a_compaction_shortens_the_file() {
    let prefix = Prefix::new();
    prefix.copy("tests/suite/support.h");
    prefix.copy("tests/suite/compaction.c");
    prefix.build("compaction", &[]);
    output(&mut prefix.command(prefix.join("compaction")));
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn slices_are_made_used_listed_and_removed() {
    let prefix = Prefix::new();
    prefix.copy("tests/suite/support.h");
    prefix.copy("tests/suite/slices.c");
    prefix.build("slices", &[]);
    output(&mut prefix.valgrind("slices"));
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn an_encrypted_store_is_read_backed_up_and_grown_while_it_is_open() {
    let prefix = Prefix::new();
    prefix.copy("tests/suite/support.h");
    prefix.copy("tests/suite/live.c");
    prefix.build("live", &[]);
    output(&mut prefix.valgrind("live"));
}
