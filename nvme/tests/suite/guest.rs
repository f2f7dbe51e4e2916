//! The driver on QEMU's controller, through real VFIO and an IOMMU.
//!
//! Each test boots a guest and runs itself there again.

use std::path::Path;
use std::sync::Mutex;
use std::{env, fs, process};

use barelog_nvme::*;

use crate::conformance::{Target, assert_steady_state_allocates_nothing, run_all};
use crate::support::*;

const IN_GUEST: &str = "BARELOG_IN_GUEST";

fn namespace(id: u32) -> Locator {
    Locator::parse(format!("vfio://0000:00:05.0/{id}")).unwrap()
}

/// Runs `inside` in a guest on `image`, with `settings` as the rig's variables. Returns whether
/// this is the host.
fn in_guest(
    image: impl FnOnce() -> std::path::PathBuf,
    settings: &[(&str, &str)],
    inside: impl FnOnce(),
) -> bool {
    const PASSED: &str = "passed in the guest";
    if env::var_os(IN_GUEST).is_some() {
        inside();
        println!("{PASSED}");
        return false;
    }
    // Two emulated machines at once would starve each other past their deadlines.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let program = env::current_exe().unwrap();
    let name = program.file_name().unwrap().display();
    let output =
        process::Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/rigs/guest"))
            .arg(image())
            .arg(format!("{IN_GUEST}=1 {name} --exact {} --ignored --nocapture", test_name()))
            .arg(&program)
            .env("GUEST_S", "300")
            .envs(settings.iter().copied())
            .output()
            .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains(PASSED), "{text}");
    true
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_driver_conforms_and_the_host_reads_what_it_wrote() {
    let folder = std::cell::LazyCell::new(scratch);
    let bytes = pattern(100, 5 * MIB);
    let on_host = in_guest(
        || image(&folder, "image"),
        &[("NVME_OPTS", "mdts=10")],
        || {
            let target = Target::At(namespace(1), IoMode::Auto);
            run_all(&target);
            assert_steady_state_allocates_nothing(&target);
            let queue = open(&namespace(1), &DeviceOptions::default()).unwrap();
            Device::from(queue).write_and_prove(0, &bytes).unwrap();
        },
    );
    if on_host {
        assert!(fs::read(folder.path().join("image")).unwrap().starts_with(&bytes));
    }
}
