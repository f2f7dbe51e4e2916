//! A program that was written, or built, against a release goes on working.
//!
//! Each release has a folder with its header, without the comments, and a program that was written
//! against it. Neither is ever changed.

use std::fs;

use crate::{Prefix, header, output, source};
const RELEASES: [&str; 2] = ["tests/suite/released", "tests/suite/released-0.2"];

/// The code of a header, with its white space collapsed.
fn declarations(header: &str) -> String {
    let code = header.lines().filter(|line| !line.trim().starts_with("//"));
    code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_header_has_all_that_was_released() {
    for release in RELEASES {
        let released = fs::read_to_string(source(release).join("barelog.h")).unwrap();

        let (today, mut compared) = (declarations(&header()), 0);
        for paragraph in released.split("\n\n").map(declarations) {
            // The statuses may grow at their end, and so may a struct that says its own size.
            let may_grow =
                paragraph.contains("{ uint64_t size;") || paragraph.contains("BARELOG_OK");
            let fixed = if may_grow { paragraph.split('}').next().unwrap() } else { &paragraph };
            assert!(today.contains(fixed), "this has changed: {fixed}");
            compared += 1;
        }
        assert!(compared > 80, "{compared}");
    }
}

#[test]
#[ignore = "needs a C compiler, pkg-config and valgrind"]
fn a_program_built_with_the_released_header_runs_on_todays_library() {
    let prefix = Prefix::new();
    prefix.copy("tests/suite/support.h");
    for release in RELEASES {
        fs::copy(source(release).join("barelog.h"), prefix.join("include/barelog.h")).unwrap();
        prefix.copy(&format!("{release}/uses.c"));
        prefix.build("uses", &[]);
        output(&mut prefix.valgrind("uses"));
    }
}
