//! A program that was written, or built, against a release goes on working.
//!
//! Each release has a folder with its header, without the comments, and a program that was written
//! against it. Neither is ever changed.

use std::path::Path;
use std::{env, fs};

use crate::{Prefix, header, installer, output, source};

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

#[test]
#[ignore = "needs BARELOG_RELEASE, a folder with the library of release 0.1"]
fn soak_a_program_linked_with_the_first_release_runs_on_todays_library() {
    let release = env::var_os("BARELOG_RELEASE").expect("BARELOG_RELEASE is not set");
    let prefix = Prefix::new();
    fs::copy(Path::new(&release).join("libbarelog_c.so"), prefix.join("lib/libbarelog.so"))
        .unwrap();
    fs::copy(source(RELEASES[0]).join("barelog.h"), prefix.join("include/barelog.h")).unwrap();
    prefix.copy("tests/suite/support.h");
    prefix.copy(&format!("{}/uses.c", RELEASES[0]));
    prefix.build("uses", &[]);

    output(installer().arg("--prefix").arg(prefix.join("")));
    let symbols = output(prefix.command("nm").args(["-D", "lib/libbarelog.so.0"]));
    assert!(symbols.contains("barelog_store_compact"), "the old library is still there");
    output(&mut prefix.valgrind("uses"));
}
