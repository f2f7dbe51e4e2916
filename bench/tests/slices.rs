//! The benchmark on a device that has slices.

use std::fs::{self, File};
use std::process::{Command, Output};

use barelog::Options;
use barelog::slices::{self, Layout};

const MIB: usize = 1 << 20;

#[test]
fn a_run_stays_in_its_slice_and_the_whole_device_is_refused_even_if_forced() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("image");
    File::create(&path).unwrap().set_len(33 * MIB as u64).unwrap();
    slices::create(&path, &["a", "b"], Layout::default(), Options::default()).unwrap();
    let bench = |target: &str, options: &str| -> Output {
        Command::new(env!("CARGO_BIN_EXE_barelog-bench"))
            .args(["--size", "16m", "--runtime", "50ms", "--force", "--filename", target])
            .args(options.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap()
    };
    let engines = [
        "--engine barelog --rw append",
        "--engine block --rw randwrite",
        "--engine file --rw append",
    ];

    let before = fs::read(&path).unwrap();
    for engine in engines {
        let refused = bench("image", engine);
        assert!(
            String::from_utf8_lossy(&refused.stderr).contains("divided into slices"),
            "{refused:?}"
        );
        assert!(!refused.status.success() && fs::read(&path).unwrap() == before, "{engine}");
    }
    for engine in &engines[..2] {
        let run = bench("slice://b@image", engine);
        assert!(run.status.success(), "{run:?}");
        let after = fs::read(&path).unwrap();
        assert!(after[..17 * MIB] == before[..17 * MIB] && after != before, "{engine}");
    }
}
