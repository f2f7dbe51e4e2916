//! Debian's RocksDB programs, with their WAL on a drive that the plug-in drives through VFIO.

use std::fs::File;
use std::path::Path;
use std::process::Command;

#[path = "../suite/support/plug_in.rs"]
mod plug_in;

const SCRIPT: &str = "
set -e
drive=vfio://0000:00:05.0
run() { LD_PRELOAD=/rig/libbarelog_rocksdb.so \"$@\" --fs_uri=barelog://$device --db=/tmp/$db; }
barelog slice create $drive a b
device=slice://a@$drive db=a
run db_bench --benchmarks=fillseq --num=500 --sync=1
run ldb put espresso one
echo got $(run ldb get espresso)
run ldb dump --count_only
echo stored $(barelog read $device $(sed -n 's/^partition //p' /tmp/a/*.log) | grep -c espresso)
device=slice://b@$drive
run ldb put tea two || true
";

#[test]
#[ignore = "needs QEMU, rocksdb-tools and the RocksDB plug-in"]
fn unchanged_programs_commit_through_vfio() {
    let _turn = crate::guest::ONE_AT_A_TIME.lock();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let image = folder.path().join("image");
    File::create_new(&image).unwrap().set_len(256 << 20).unwrap();
    let output = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("rigs/guest"))
        .arg(image)
        .args([SCRIPT, "/usr/bin/db_bench", "/usr/bin/ldb", env!("CARGO_BIN_EXE_barelog")])
        .arg(plug_in::built("libbarelog_rocksdb.so"))
        .env("GUEST_S", "300")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let expected = ["got one", "Keys in range: 501", "stored 1", "It was written to slice://a@"];
    assert!(output.status.success() && expected.iter().all(|part| text.contains(part)), "{text}");
}
