//! `barelog-bench qualify`, as the owner of a drive runs it.

mod guest;
mod image;
mod power_cut;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use barelog::slices::{self, Layout};
use barelog::{Options, Store};
use barelog_conformance::CHECKS;

use crate::image::{BENCH, BRIEF, Image, Said, create_a_store};

#[test]
fn a_sound_device_passes_every_check_and_is_left_blank() {
    let image = Image::new(40);
    let Said { report, .. } = image.run(BRIEF, 0);
    assert!(
        report.starts_with("```text\nbarelog-bench ") && report.ends_with("\n```\n"),
        "{report}"
    );
    let lines = |start| report.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!([lines("ok  "), lines("drive: "), lines("  barelog: ")], [CHECKS.len() + 4, 5, 6]);
    assert!(report.contains("qualify: PASSED") && !report.contains("NaN"), "{report}");
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert!(!report.split_whitespace().any(|word| word == host.trim()), "{report}");
    assert!(fs::read(&image.path).unwrap() == vec![0; 40 << 20]);
    create_a_store(&image.path);
}

#[test]
fn a_device_that_is_not_blank_or_not_fit_is_refused_untouched() {
    let image = Image::new(32);
    image.refuses("--size 64m", 1, "lower --size");
    image.refuses("--size 1m", 2, "at least 32m");
    image.refuses("--runtime 0", 2, "at least 1ms");
    File::options().write(true).open(&image.path).unwrap().write_all_at(b"precious", 1080).unwrap();
    image.refuses(BRIEF, 1, "--force");
    image.refuses("--power-cut", 1, "--force");

    let store = Store::create(&image.path, Options::default().overwrite(true)).unwrap();
    image.run("--force", 1).messages.find("locked").unwrap();
    store.close().unwrap();
    image.refuses(BRIEF, 1, "holds a barelog store");

    Image::new(8).refuses("--force", 1, "larger device");
    fs::remove_file(&image.path).unwrap();
    assert!(image.run("", 1).messages.contains("truncate") && !image.path.exists());
}

#[test]
fn a_device_with_slices_is_refused_even_if_forced_and_so_is_a_slice() {
    let image = Image::new(33);
    slices::create(&image.path, &["a", "b"], Layout::default(), Options::default()).unwrap();
    image.refuses(&format!("{BRIEF} --force"), 1, "divided into slices");
    let slice = format!("slice://a@{}", image.path.display());
    let output = Command::new(BENCH).args(["qualify", "--force", &slice]).output().unwrap();
    assert!(Said::of(&output, 1).messages.contains("is a slice"));
}

fn on_a_faulty_drive(fault: &str) -> Said {
    let image = Image::new(40);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/qualify/faulty_drive.c");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", source, "-o"]).arg(image.beside("drive.so"));
    assert!(compile.status().expect("this test needs a C compiler").success());
    let mut command = image.command(&format!("{BRIEF} --io sync"));
    command.env("LD_PRELOAD", image.beside("drive.so")).env("FAULT", fault);
    let said = Said::of(&command.output().unwrap(), 1);
    assert!(
        said.report.contains("qualify: FAILED") && !said.report.contains("drive: "),
        "{said:?}"
    );
    create_a_store(&image.path);
    said
}

#[test]
fn a_drive_that_loses_or_misdirects_writes_fails() {
    for fault in ["lose", "misdirect"] {
        let said = on_a_faulty_drive(fault);
        for check in ["each command completes once", "every block of the working set"] {
            assert!(said.failures().iter().any(|line| line.starts_with(check)), "{said:?}");
        }
    }
}

#[test]
fn a_drive_that_fails_writes_fails_and_its_errors_do_not_name_it() {
    let said = on_a_faulty_drive("fail");
    assert!(said.failures().iter().any(|line| line.contains("on DEVICE failed")), "{said:?}");
}

#[test]
fn a_drive_that_has_less_room_than_it_claims_fails() {
    let said = on_a_faulty_drive("wrap");
    assert!(said.failures()[0].starts_with("distant addresses"), "{said:?}");
}

#[test]
fn a_drive_that_loses_only_a_killed_writers_records_fails_that_check_alone() {
    let said = on_a_faulty_drive("cache");
    assert!(
        matches!(said.failures()[..], [only] if only.starts_with("a killed writer")),
        "{said:?}"
    );
}
