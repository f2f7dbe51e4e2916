//! The driver on QEMU's controller, through real VFIO and an IOMMU.
//!
//! Each test boots a guest and runs itself there again. The guest has an image for each of two
//! namespaces, and ends with the test.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, process};

use barelog_nvme::*;
use tempfile::TempDir;

use crate::conformance::{Target, assert_steady_state_allocates_nothing, run_all};
use crate::driver::{assert_namespaces_work_at_once, assert_steady_state_makes_no_system_call};
use crate::files::{assert_opens_after_a_kill, keep_writing_if_child};
use crate::hosts::{
    assert_opens_after_a_fork_and_a_kill, assert_standard_descriptors_are_avoided,
    play_the_host_if_child,
};
use crate::support::*;

const IN_GUEST: &str = "BARELOG_IN_GUEST";
/// This program as it is built for the guest, where that is another architecture.
const GUEST_PROGRAM: &str = "BARELOG_GUEST_PROGRAM";
pub(crate) const BLOCKS_OF_4K: &str = "logical_block_size=4096,physical_block_size=4096";
pub(crate) const KERNEL_DEVICE: &str = "/dev/nvme0n1";

pub(crate) fn namespace(id: u32) -> Locator {
    Locator::parse(format!("vfio://0000:00:05.0/{id}")).unwrap()
}

pub(crate) fn open_device(locator: &Locator) -> Device {
    open(locator, &DeviceOptions::default()).unwrap().into()
}

pub(crate) fn shell(command: &str) -> String {
    let output = process::Command::new("sh").args(["-ec", command]).output().unwrap();
    assert!(output.status.success(), "{command}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Runs `inside` in a guest. `settings` are the rig's variables, in which `{}` is the folder
/// that holds the images `1` and `2`, a spare one named `3`, and the file `blkdebug`. The host gets
/// that folder back.
pub(crate) fn in_guest(
    settings: &[(&str, &str)],
    blkdebug: &str,
    inside: impl FnOnce(),
) -> Option<TempDir> {
    const PASSED: &str = "passed in the guest";
    if env::var_os(IN_GUEST).is_some() {
        inside();
        println!("{PASSED}");
        return None;
    }
    // Two emulated machines at once would starve each other past their deadlines.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let program = env::var_os(GUEST_PROGRAM).map_or(env::current_exe().unwrap(), Into::into);
    let folder = scratch();
    image(&folder, "3");
    fs::write(folder.path().join("blkdebug"), blkdebug).unwrap();
    let (name, place) = (program.file_name().unwrap().display(), folder.path().to_str().unwrap());
    let output =
        process::Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/rigs/guest"))
            .arg(image(&folder, "1"))
            .arg(format!("{IN_GUEST}=1 {name} --exact {} --ignored --nocapture", test_name()))
            .arg(&program)
            .env("GUEST_S", "300")
            .env("IMAGE2", image(&folder, "2"))
            .envs(settings.iter().map(|(name, value)| (name, value.replace("{}", place))))
            .output()
            .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains(PASSED), "{text}");
    Some(folder)
}

/// Runs the conformance suite, and has the guest's kernel and the host read what the driver wrote.
fn conforms(nvme_options: &str, expected: (u32, u32)) {
    let bytes = pattern(100, 5 * MIB);
    let folder = in_guest(&[("NVME_OPTS", nvme_options)], "", || {
        run_all(&Target::At(namespace(1), IoMode::Auto));
        let mut device = open_device(&namespace(1));
        let geometry = *device.queue.geometry();
        assert_eq!((geometry.sector_size, geometry.max_transfer), expected);
        assert!(geometry.supports(Action::WriteZeroes) && geometry.supports(Action::Deallocate));
        device.write_and_prove(0, &bytes).unwrap();
        drop(device);
        shell("use-driver nvme");
        assert!(fs::read(KERNEL_DEVICE).unwrap().starts_with(&bytes));
    });
    if let Some(folder) = folder {
        assert!(fs::read(folder.path().join("1")).unwrap().starts_with(&bytes));
    }
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_driver_conforms_with_small_blocks_long_transfers_many_queues_and_a_cache() {
    conforms("mdts=10,write-cache=on", (512, 3 << 20));
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_driver_conforms_with_large_blocks_short_transfers_one_queue_and_the_cache_off() {
    conforms(&format!("mdts=1,max_ioqpairs=1,write-cache=off,{BLOCKS_OF_4K}"), (4096, 8192));
}

/// Opens the controller as an ordinary user who may lock 8 MiB.
fn use_without_privilege() -> process::Output {
    child("BARELOG_UNPRIVILEGED", "1").uid(1000).gid(1000).output().unwrap()
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_driver_lives_with_namespaces_kills_huge_pages_and_ordinary_users() {
    keep_writing_if_child();
    play_the_host_if_child();
    if env::var_os("BARELOG_UNPRIVILEGED").is_some() {
        let mut device = open_device(&namespace(1));
        device.write_and_prove(0, &[1; BLOCK]).unwrap();
        let error = device.pool.take(8 * MIB).unwrap_err().to_string();
        assert!(error.contains("only 8192 KiB of memory may be locked"), "{error}");
        return device.assert_holds(0, &[1; BLOCK]);
    }
    let unusable = "-drive driver=null-co,if=none,id=a -device nvme-ns,drive=a,nsid=3,ms=8 \
                    -drive driver=null-co,if=none,id=b -device nvme-ns,drive=b,nsid=4,zoned=on";
    in_guest(&[("NS2_OPTS", BLOCKS_OF_4K), ("QEMU_OPTS", unusable)], "", || {
        assert_namespaces_work_at_once([1, 2].map(namespace));
        for (id, expected) in
            [(3, "8 bytes of metadata"), (4, "is zoned"), (5, "it has: 1, 2, 3, 4")]
        {
            let error = open(&namespace(id), &DeviceOptions::default()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
        assert_steady_state_allocates_nothing(&Target::At(namespace(1), IoMode::Auto));
        assert_steady_state_makes_no_system_call(&mut open_device(&namespace(1)));
        assert_opens_after_a_kill(&namespace(1).to_string());
        assert_opens_after_a_fork_and_a_kill(&namespace(1).to_string());
        assert_standard_descriptors_are_avoided(&namespace(1).to_string());

        shell("echo 2 >/proc/sys/vm/nr_hugepages");
        let free_huge_pages = || shell("cat /sys/kernel/mm/hugepages/*-2048kB/free_hugepages");
        let (mut device, bytes) = (open_device(&namespace(2)), pattern(1, 4 * MIB));
        device.write(0, &bytes).unwrap();
        assert_eq!(free_huge_pages(), "0");
        // With none left, these come from ordinary pages.
        device.write(0, &pattern(2, 6 * MIB)).unwrap();
        device.assert_holds(0, &pattern(2, 6 * MIB));
        drop(device);
        assert_eq!(free_huge_pages(), "2");

        let refused = use_without_privilege();
        assert!(
            String::from_utf8_lossy(&refused.stderr).contains("chown 1000 /dev/vfio/"),
            "{refused:?}"
        );
        shell("chown 1000 /dev/vfio/*");
        let allowed = use_without_privilege();
        assert!(allowed.status.success(), "{allowed:?}");
    });
}

/// Rules for blkdebug under which sector 80 can be neither read nor written.
pub(crate) fn media_errors() -> String {
    ["read", "write"].map(|kind| {
        format!("[inject-error]\nevent = \"{kind}_aio\"\niotype = \"{kind}\"\nerrno = \"5\"\nsector = \"80\"\n")
    }).concat()
}

pub(crate) fn assert_media_errors_fail_one_command(device: &mut Device) {
    for (writes, code) in [(true, 0x80), (false, 0x81)] {
        for at in (8..12).map(|block| block * BLOCK) {
            let command =
                if writes { device.writing(at, &[1; BLOCK]) } else { device.reading(at, BLOCK) };
            device.queue.submit(command);
        }
        let errors: Vec<_> = device.drain().iter().filter_map(|done| done.result.err()).collect();
        let [IoError { extent: place, status: Status::Nvme(status), .. }] = errors[..] else {
            panic!("{errors:?}")
        };
        assert_eq!((place, status.code_type(), status.code()), (extent(80 * 512, BLOCK), 2, code));
    }
}

#[test]
#[ignore = "boots a QEMU guest"]
fn a_media_error_fails_one_command_and_a_stall_ends_in_a_reset() {
    // Once 3 MiB are written, the next write waits for most of a minute.
    let settings = [
        ("BLKDEBUG", "{}/blkdebug"),
        ("DRIVE_OPTS", "throttling.bps-write=65536"),
        ("NVME_OPTS", "mdts=10"),
    ];
    in_guest(&settings, &media_errors(), || {
        let timeout = Duration::from_secs(4);
        let mut device = Device::from(
            open(&namespace(1), &options(|options| options.timeout = timeout)).unwrap(),
        );
        assert_media_errors_fail_one_command(&mut device);

        let (mut other, bytes) = (open_device(&namespace(2)), pattern(1, 3 * MIB));
        let command = other.writing(0, &[1; BLOCK]);
        let unproven = other.guarded(command);
        other.drain();
        device.write_and_prove(MIB, &bytes).unwrap();
        assert!(device.write(0, &[2; BLOCK]).unwrap_err().status.is_device_wide());
        device.assert_holds(MIB, &bytes);
        assert_eq!(other.queue.wait_for_proof(unproven).unwrap_err().status, Status::Voided);
        other.write_and_prove(0, &[3; BLOCK]).unwrap();
    });
}

#[test]
#[ignore = "boots a QEMU guest"]
fn io_uring_conforms_on_a_block_device_and_polls_it_where_it_has_poll_queues() {
    in_guest(&[], "", || {
        let locator = Locator::parse(KERNEL_DEVICE).unwrap();
        let polls =
            || open_device(&locator).queue.notes().iter().any(|note| note.contains("polls"));
        shell("use-driver nvme");
        assert!(!polls());
        let error = open(&namespace(1), &DeviceOptions::default()).unwrap_err().to_string();
        assert!(error.contains("bound to nvme, not to vfio-pci"), "{error}");

        shell(
            "use-driver vfio-pci; echo 1 >/sys/module/nvme/parameters/poll_queues; use-driver nvme",
        );
        assert!(polls());
        // Fewer requests than the suite keeps in flight, so that the kernel runs out of them.
        shell("echo 16 >/sys/block/nvme0n1/queue/nr_requests");
        let geometry = *open_device(&locator).queue.geometry();
        assert!(geometry.supports(Action::WriteZeroes) && geometry.supports(Action::Deallocate));
        run_all(&Target::At(locator.clone(), IoMode::Uring));

        let interrupts = || shell("grep nvme0q /proc/interrupts");
        let (mut device, before) = (open_device(&locator), interrupts());
        (0..50).for_each(|_| drop(device.read(0, BLOCK).unwrap()));
        assert_eq!(interrupts(), before);
    });
}
