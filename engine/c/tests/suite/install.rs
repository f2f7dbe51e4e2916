//! The install script, and what it installs.

use std::collections::BTreeSet;
use std::fs;

use crate::header::prototypes;
use crate::{Prefix, installer, output};

#[test]
fn staged_install_names_its_final_place() {
    let stage = tempfile::tempdir().unwrap();
    let destdir = stage.path().join("a stage");
    let places = ["--prefix", "/opt/log", "--libdir", "/opt/log/lib64"];
    output(installer().env("DESTDIR", &destdir).args(places));
    for file in ["include/barelog.h", "lib64/libbarelog.so", "lib64/libbarelog.a"] {
        assert!(destdir.join("opt/log").join(file).is_file(), "{file}");
    }
    let text = fs::read_to_string(destdir.join("opt/log/lib64/pkgconfig/barelog.pc")).unwrap();
    assert!(text.starts_with("prefix=/opt/log\nlibdir=/opt/log/lib64\n"), "{text}");
    assert!(text.contains(concat!("Version: ", env!("CARGO_PKG_VERSION"), "\n")), "{text}");
}

#[test]
fn bad_arguments_install_nothing() {
    let stage = tempfile::tempdir().unwrap();
    let cases: [(&[_], _); 5] = [
        (&["--prefix", "relative"], "absolute path"),
        (&["--libdir", "/a|b"], "absolute path"),
        (&["--from", "nowhere"], "cargo build"),
        (&["--prefix"], "needs a folder"),
        (&["--help"], "usage"),
    ];
    for (arguments, advice) in cases {
        let mut command = installer();
        let output =
            command.env("DESTDIR", stage.path().join("")).args(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.contains(advice), "{arguments:?}: {message}");
        assert_eq!(fs::read_dir(&stage).unwrap().count(), 0);
    }
}

#[test]
#[ignore = "needs binutils"]
fn shared_library_has_its_soname_and_exports_the_header_and_no_more() {
    let prefix = Prefix::new();
    let dynamic = output(prefix.command("readelf").args(["-d", "lib/libbarelog.so"]));
    assert!(dynamic.contains("[libbarelog.so.0]"), "{dynamic}");
    let symbols = output(prefix.command("nm").args(["-D", "--defined-only", "lib/libbarelog.so"]));
    let exported = symbols.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned());
    let declared = prototypes().into_iter().map(|(name, _)| name);
    assert_eq!(BTreeSet::from_iter(exported), BTreeSet::from_iter(declared));
}
