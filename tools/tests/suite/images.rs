//! A store is the same bytes under every back end.

use std::fs;
use std::path::Path;

use crate::support::*;

#[test]
fn a_store_moves_between_back_ends_even_after_a_kill() {
    let folder = Folder::with_store();
    let mut expected = Vec::new();
    for (seed, io) in (0..).zip(["auto", "sync", "auto", "sync"]) {
        folder.run(&format!("append s p --io {io}")).succeeds();
        folder.run(&format!("read s p --io {io}")).prints(&expected);
        let mut append = folder.start(&format!("append s p --acks --io {io}"));
        for length in [100, MIB] {
            let line = [noise(seed, length), vec![b'\n']].concat();
            append.send(&line);
            append.line();
            expected.extend(line);
        }
    }
    folder.run("read s p").prints(expected);
    folder.run("verify s").succeeds();
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_host_and_the_nvme_driver_read_each_others_files() {
    let folder = Folder::new();
    let text = Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.lock");
    fs::copy(text, folder.path("text")).unwrap();
    fs::copy("/bin/bash", folder.path("binary")).unwrap();
    let in_guest = |script: &str| {
        let mut guest = rig("guest");
        guest.arg(folder.path("s")).arg(format!("set -e; s=vfio://0000:00:05.0\n{script}"));
        guest.arg(PROGRAM).args(["text", "binary"].map(|name| folder.path(name)));
        // On a busy host, the kernel takes a late timer for a broken one.
        let run = Run::of(guest.env("GUEST_S", "300").env("KERNEL_OPTS", "no_timer_check"), "");
        assert_eq!(run.status, Some(0), "{}{}", run.text(), run.stderr);
        assert!(run.text().contains(r#""backend":"vfio""#), "{}", run.text());
    };

    folder.blank("s", 64 * MIB);
    in_guest(
        "barelog create $s
        barelog append $s guest-lines text
        barelog append $s guest-files --format raw binary text
        barelog info $s --json",
    );
    folder.run("read s guest-lines").prints(folder.read("text"));
    let both = [folder.read("binary"), folder.read("text")].concat();
    folder.run("read s guest-files --format raw").prints(both);
    folder.run("verify s").succeeds();

    folder.blank("s", 64 * MIB);
    folder.run("create s --size 64MiB").succeeds();
    folder.run("append s host-lines text").succeeds();
    folder.run("append s host-files --format raw binary text").succeeds();
    in_guest(
        "barelog read $s host-lines >lines; cmp lines text
        barelog read $s host-files --format raw >files; cat binary text | cmp files -
        barelog verify $s
        barelog info $s --json",
    );
}
