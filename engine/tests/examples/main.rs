//! The examples, run as the programs that they are.

mod bank;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use barelog::{Options, Store};
use tempfile::TempDir;

/// A command that runs an example in a folder.
fn example(name: &str, folder: &TempDir) -> Command {
    // Cargo does not build examples for a single test. `tools/check` has built them, with features
    // that differ from these.
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        if env::var_os("BARELOG_EXAMPLES_ARE_BUILT").is_none() {
            let mut build = Command::new(env!("CARGO"));
            output(build.args(["build", "--workspace", "--examples", "--target-dir"]).arg(target));
        }
        target.join("debug/examples")
    });
    let mut command = Command::new(BUILT.join(name));
    command.current_dir(folder);
    command
}

/// A fresh folder on a real file system: the temporary folder may be tmpfs.
fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// What a command prints. It must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn roundtrip_reads_back_what_it_stored() {
    let folder = scratch();
    fs::write(folder.path().join("text"), "one\n\nthree").unwrap();
    let printed = output(example("roundtrip", &folder).arg("text"));
    assert!(
        printed.starts_with("3 lines (10 bytes)") && printed.contains("all equal"),
        "{printed}"
    );
}

#[test]
fn shards_keep_every_event_in_order_through_backpressure_and_end_cleanly() {
    let folder = scratch();
    let image = folder.path().join("image");
    fs::File::create(&image).unwrap().set_len(64 << 20).unwrap();
    let printed = output(example("shards", &folder).args(["image", "3", "30000"]));
    assert_eq!(printed.matches(": 10000 events are durable").count(), 3, "{printed}");
    assert!(printed.matches("busy 0 times").count() < 3, "no store was ever busy: {printed}");
    for shard in 0..3 {
        let slice = format!("slice://shard-{shard}@{}", image.display());
        let store = Store::open(slice, Options::default().read_only(true)).unwrap();
        assert!(store.recovery().clean);
        let records = store.partition("events").unwrap().read(..).map(Result::unwrap);
        let keys = records.map(|record| str::from_utf8(&record).unwrap().trim().parse().unwrap());
        assert_eq!(keys.collect::<Vec<u32>>(), Vec::from_iter((shard..30000).step_by(3)));
    }
}
