//! On QEMU's NVMe controller, through each back end.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use crate::image::{BENCH, Image, Said, create_a_store};

const SERIAL: &str = "Z9SERIAL77";

/// Qualifies a drive that holds old data. The power-cut writer then takes the drive, which it does
/// only if that was left blank, and runs until the guest loses its power.
fn passes(driver: &str, device: &str, backend: &str, mebibytes: u64) {
    let script = format!(
        "barelog-bench qualify {device} --size 32m --runtime 300ms --force 2>/tmp/notes ||
            {{ cat /tmp/notes; exit 1; }}
        : >/tmp/sent
        barelog-bench qualify {device} --size 32m --power-cut >>/tmp/sent 2>/tmp/notes &
        until [ $(wc -l </tmp/sent) -ge 50 ]; do
            kill -0 $! || {{ cat /tmp/notes; exit 1; }}
            sleep 0.2
        done
        tail -n 5 /tmp/sent"
    );
    let image = Image::new(mebibytes);
    let file = fs::File::options().write(true).open(&image.path).unwrap();
    for at in [0, (mebibytes << 20) - 512] {
        file.write_all_at(b"old data", at).unwrap();
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/rigs/guest"))
        .arg(&image.path)
        .args([&script, BENCH])
        .env("GUEST_S", "1000")
        .env("DRIVER", driver)
        .env("NVME_OPTS", format!("serial={SERIAL},write-cache=on"))
        .output()
        .unwrap();
    let Said { report, .. } = Said::of(&output, 0);
    for expected in ["qualify: PASSED", "QEMU NVMe Ctrl", &format!("back end          {backend}\n")]
    {
        assert!(report.contains(expected), "{report}");
    }
    assert!([SERIAL, "00:05.0", device].iter().all(|name| !report.contains(name)), "{report}");

    fs::write(image.beside("acknowledged"), report).unwrap();
    let Said { report, .. } = image.run("--after-power-cut acknowledged", 0);
    assert!(report.contains("restarted         yes"), "{report}");
    create_a_store(&image.path);
}

#[test]
#[ignore = "boots a QEMU guest"]
fn an_emulated_drive_passes_through_vfio() {
    passes("vfio-pci", "vfio://0000:00:05.0", "vfio", 32);
}

#[test]
#[ignore = "boots a QEMU guest, and takes over a minute"]
fn soak_an_emulated_drive_passes_through_passthrough() {
    passes("nvme", "/dev/ng0n1", "passthrough", 32);
}

/// The drive is so large that only parts of it are wiped.
#[test]
#[ignore = "boots a QEMU guest, and takes over a minute"]
fn soak_an_emulated_drive_passes_through_its_block_device() {
    passes("nvme", "/dev/nvme0n1", "uring", 300);
}
