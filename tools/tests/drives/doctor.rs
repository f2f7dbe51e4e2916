//! `barelog doctor` on whatever machine runs the tests.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// The exit status, and the checks.
fn doctor(folder: &Path, device: Option<&str>) -> (Option<i32>, Vec<Value>) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_barelog"));
    let output =
        command.args(["doctor", "--json"]).args(device).current_dir(folder).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    (output.status.code(), report["checks"].as_array().unwrap().clone())
}

#[test]
fn every_finding_that_is_not_ok_has_a_remedy_and_nothing_is_left_behind() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (status, checks) = doctor(folder.path(), None);
    assert_eq!(status, Some(0));
    for name in ["io_uring", "O_DIRECT", "IOMMU", "memlock", "huge pages"] {
        assert!(checks.iter().any(|check| check["name"] == name), "{name}");
    }
    assert!(checks.iter().all(|check| (check["status"] == "ok") == check["remedy"].is_null()));
    assert_eq!(doctor(folder.path(), Some("new.barelog")).0, Some(0));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_device_that_cannot_be_used_is_a_failure_with_its_cause() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (device, cause) in [
        ("missing/store", "does not exist"),
        ("vfio://ffff:ff:1f.7", "no PCI device"),
        ("vfio-user://missing", "not a socket"),
    ] {
        let (status, checks) = doctor(folder.path(), Some(device));
        assert_eq!((status, &checks[0]["status"]), (Some(1), &"problem".into()));
        assert!(checks[0]["finding"].as_str().unwrap().contains(cause), "{checks:?}");
    }
}
