//! `--engine block`, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const MIB: usize = 1 << 20;

fn bench(path: &Path, options: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_barelog-bench"))
        .args(["--size", "4m", "--runtime", "100ms", "--output-format", "json", "--filename"])
        .arg(path)
        .args(options.split_whitespace())
        .output()
        .unwrap()
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

#[test]
fn each_pattern_is_reported_under_its_direction_and_accepts_the_last_ones_data() {
    let folder = scratch();
    let path = folder.path().join("target");
    for (rw, side) in
        [("write", "write"), ("randread", "read"), ("randwrite", "write"), ("read", "read")]
    {
        let output =
            bench(&path, &format!("--engine block --rw {rw} --bs 8k --numjobs 2 --iodepth 3"));
        assert!(output.status.success(), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let number = |name: &str| report["jobs"][0][side][name].as_u64().unwrap();
        assert!(number("total_ios") >= 6);
        assert_eq!(number("io_bytes"), number("total_ios") * 8192);

        // The working set repeats every MiB, until a job writes its own blocks over it.
        let bytes = fs::read(&path).unwrap();
        assert_eq!(bytes.len(), 4 * MIB);
        let marks = bytes.chunks(8192).filter(|block| block.starts_with(b"barelog-bench")).count();
        assert_eq!(marks > 4, side == "write");
    }
}

#[test]
fn a_job_that_makes_no_sense_or_would_destroy_data_is_refused() {
    let folder = scratch();
    let path = folder.path().join("target");
    fs::write(&path, "precious").unwrap();
    for (options, status, cause) in [
        ("--engine block --rw read", 1, "--force"),
        ("--engine block --rw append", 2, "--rw append"),
        ("--rw randwrite", 2, "--engine block"),
        ("--engine block --rw read --bs 100", 2, "multiple of 512"),
        ("--engine block --rw write --batch 2", 2, "--batch"),
    ] {
        let output = bench(&path, options);
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert_eq!(fs::read(&path).unwrap(), b"precious");
    }
}
