//! Runs a test again inside a guest, beside the `barelog` command.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, thread};

const INSIDE: &str = "BARELOG_IN_GUEST";
const PASSED: &str = "passed in the guest";

/// Two emulated machines at once would starve each other past their deadlines.
pub(crate) static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Runs `inside` in a guest with two namespaces, whose images are blank but for what `prepare`
/// does to the first. `settings` are the rig's variables.
pub(crate) fn in_guest(
    settings: &[(&str, &str)],
    prepare: impl FnOnce(&Path),
    inside: impl FnOnce(),
) {
    if env::var_os(INSIDE).is_some() {
        inside();
        return println!("{PASSED}");
    }
    let _turn = ONE_AT_A_TIME.lock();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [first, second]: [PathBuf; 2] = ["1", "2"].map(|name| folder.path().join(name));
    for image in [&first, &second] {
        File::create_new(image).unwrap().set_len(128 << 20).unwrap();
    }
    prepare(&first);
    let (program, test) = (env::current_exe().unwrap(), thread::current());
    let (name, test) = (program.file_name().unwrap().display(), test.name().unwrap());
    let output = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("rigs/guest"))
        .arg(first)
        .arg(format!("{INSIDE}=1 {name} --exact {test} --ignored --nocapture"))
        .args([program.as_path(), Path::new(env!("CARGO_BIN_EXE_barelog"))])
        .env("GUEST_S", "300")
        .env("IMAGE2", second)
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains(PASSED), "{text}");
}

/// Runs a line of shell, and checks its status and that it says each of `expected`.
#[track_caller]
pub(crate) fn shell(line: &str, status: i32, expected: &[&str]) {
    println!("$ {line}");
    let output =
        Command::new("timeout").args(["-s", "KILL", "60", "sh", "-ec", line]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{line}: {text}");
    assert!(expected.iter().all(|part| text.contains(part)), "{line}: {text}");
}
