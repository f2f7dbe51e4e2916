//! NVMe passthrough on QEMU's controller, under the guest kernel's driver.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::{env, thread};

use barelog_nvme::*;

use crate::conformance::{Target, assert_steady_state_allocates_nothing, run_all};
use crate::files::{assert_opens_after_a_kill, keep_writing_if_child};
use crate::guest::{
    BLOCKS_OF_4K, assert_media_errors_fail_one_command, in_guest, media_errors, shell,
};
use crate::hosts::{
    assert_opens_after_a_fork_and_a_kill, assert_standard_descriptors_are_avoided,
    play_the_host_if_child,
};
use crate::slices::divide;
use crate::support::*;

const GENERIC: &str = "/dev/ng0n1";
const BLOCK_DEVICE: &str = "/dev/nvme0n1";
const KERNEL_DRIVER: (&str, &str) = ("DRIVER", "nvme");

fn try_open(path: &str, change: impl FnOnce(&mut DeviceOptions)) -> Result<Queue, OpenError> {
    open(&Locator::parse(path).unwrap(), &options(change))
}

fn open_device(path: &str) -> Device {
    try_open(path, |_| {}).unwrap().into()
}

#[track_caller]
fn assert_refused(path: &str, change: impl FnOnce(&mut DeviceOptions), expected: &str) {
    let error = try_open(path, change).unwrap_err().to_string();
    assert!(error.contains(path) && error.contains(expected), "{error}");
}

fn wait_for(path: &str) {
    shell(&format!("until [ -e {path} ]; do sleep 0.1; done"));
}

fn has_note(device: &Device, text: &str) -> bool {
    device.queue.notes().iter().any(|note| note.contains(text))
}

/// The flushes and writes that the kernel's driver sends during `work`, as its trace shows them.
fn commands_sent(work: impl FnOnce()) -> Vec<&'static str> {
    const EVENT: &str = "/sys/kernel/tracing/events/nvme/nvme_setup_cmd/enable";
    shell(&format!(
        "cd /sys/kernel; [ -e tracing/trace ] || mount -t tracefs none tracing
         echo >tracing/trace; echo 1 >{EVENT}"
    ));
    work();
    let trace = shell(&format!("echo 0 >{EVENT}; cat /sys/kernel/tracing/trace"));
    let name = |line: &str| match line.contains("nvme_cmd_write ") {
        true if line.contains("ctrl=0x4000") => Some("FUA write"),
        true => Some("write"),
        false => line.contains("nvme_cmd_flush").then_some("flush"),
    };
    trace.lines().filter_map(name).collect()
}

fn prove_a_plain_and_a_durable_write(device: &mut Device) {
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
    let command = device.writing(0, &[2; BLOCK]).durable();
    device.prove(command).unwrap();
}

fn reset_controller() {
    fs::write("/sys/class/nvme/nvme0/reset_controller", "1").unwrap();
}

/// No command is in flight during these resets, so the kernel reports them to none.
fn assert_a_reset_fails_just_what_was_unproven(path: &str) {
    let mut device = open_device(path);
    let mut sibling = Device::from(device.queue.add_queue().unwrap());
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
    reset_controller();
    device.write_and_prove(0, &[2; BLOCK]).unwrap();

    let [unproven, beside] = [&mut device, &mut sibling].map(|device| {
        let command = device.writing(BLOCK, &[3; BLOCK]);
        let barrier = device.guarded(command);
        assert_eq!(device.drain()[0].result, Ok(()));
        barrier
    });
    reset_controller();
    assert_eq!(device.queue.wait_for_proof(unproven).unwrap_err().status, Status::Reset);
    assert_eq!(sibling.queue.wait_for_proof(beside).unwrap_err().status, Status::Voided);
    device.write_and_prove(BLOCK, &[4; BLOCK]).unwrap();
}

fn kernel_is_at_least(release: (u32, u32)) -> bool {
    let text = shell("uname -r");
    let mut numbers = text.split('.').map(|number| number.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap()) >= release
}

/// Runs the conformance suite on a controller with a poll queue, and then a reset. Returns the
/// device, and whether reads from it take no interrupts.
fn conforms(path: &str, io: IoMode) -> (Device, bool) {
    shell("load-module nvme; echo 1 >/sys/module/nvme/parameters/poll_queues; use-driver nvme");
    wait_for("/dev/ng0n2");
    // Fewer requests than the suite keeps in flight, so that the kernel runs out of them.
    shell("for disk in /sys/block/nvme*; do echo 16 >$disk/queue/nr_requests; done");
    let target = Target::At(Locator::parse(path).unwrap(), io);
    run_all(&target);
    assert_steady_state_allocates_nothing(&target);
    assert_a_reset_fails_just_what_was_unproven(path);

    // With ordinary pages that are not adjacent, the longest transfer has the most segments.
    shell("echo never >/sys/kernel/mm/transparent_hugepage/enabled");
    let (mut device, bytes) = (open_device(path), pattern(100, 2 * MIB));
    device.write_and_prove(0, &bytes).unwrap();
    device.assert_holds(0, &bytes);
    let geometry = *device.queue.geometry();
    assert_eq!(device.queue.backend(), BackendKind::Passthrough);
    assert!(geometry.supports(Action::WriteZeroes) && geometry.supports(Action::Deallocate));
    let sent = commands_sent(|| prove_a_plain_and_a_durable_write(&mut device));
    assert_eq!(sent, ["write", "flush", "FUA write"]);

    let interrupts = || shell("grep 'nvme0q[1-9]' /proc/interrupts");
    let before = interrupts();
    (0..50).for_each(|_| drop(device.read(0, BLOCK).unwrap()));
    (device, interrupts() == before)
}

#[test]
#[ignore = "boots a QEMU guest"]
fn passthrough_conforms_on_debians_default_kernel_and_polls_only_where_that_is_safe() {
    in_guest(&[("NVME_OPTS", "mdts=10")], "", || {
        let (device, polled) = conforms(GENERIC, IoMode::Auto);
        assert_eq!(polled, kernel_is_at_least((6, 12)));
        assert_eq!(has_note(&device, "interrupts are used"), !polled);
    });
}

#[test]
#[ignore = "boots a QEMU guest"]
fn passthrough_conforms_and_polls_on_linux_6_12_with_large_blocks() {
    // This kernel numbers the namespaces' devices in any order.
    let settings =
        [("GUEST_LINUX", "6.12"), ("NVME_OPTS", BLOCKS_OF_4K), ("NS2_OPTS", BLOCKS_OF_4K)];
    in_guest(&settings, "", || {
        assert!(kernel_is_at_least((6, 12)), "apt knows no Linux 6.12; run apt-get update");
        let (device, polled) = conforms("/dev/ng0n2", IoMode::Passthrough);
        assert!(polled && has_note(&device, "io_uring polls it"));
        assert_eq!(device.queue.geometry().sector_size, 4096);
    });
}

fn assert_both_device_files_share_one_lock() {
    let read_only = |options: &mut DeviceOptions| options.read_only = true;
    for (first, second) in [(GENERIC, BLOCK_DEVICE), (BLOCK_DEVICE, GENERIC)] {
        let writer = open_device(first);
        assert_refused(second, |_| {}, "is locked");
        assert_refused(second, read_only, "is locked");
        drop(writer);
        let _reader = try_open(first, read_only).unwrap();
        assert_refused(second, |_| {}, "is locked");
        try_open(second, read_only).unwrap();
    }
}

fn assert_slices_are_locked_one_by_one_through_both_device_files() {
    divide(&Locator::parse("/dev/ng0n2").unwrap(), &["a", "b"], 8 * MIB);
    let mut writers = ["slice://a@/dev/ng0n2", "slice://b@/dev/nvme0n2"].map(open_device);
    for (byte, writer) in (1..).zip(&mut writers) {
        writer.write_and_prove(0, &[byte; BLOCK]).unwrap();
    }
    for taken in ["slice://a@/dev/nvme0n2", "slice://b@/dev/ng0n2", "/dev/ng0n2"] {
        assert_refused(taken, |_| {}, "is locked");
    }
    drop(writers);
    open_device("slice://a@/dev/nvme0n2").assert_holds(0, &[1; BLOCK]);
    open_device("slice://b@/dev/ng0n2").assert_holds(0, &[2; BLOCK]);
}

fn assert_a_mount_and_a_writer_exclude_each_other() {
    let mount = "mount -t ext4 /dev/nvme0n1 /mnt";
    shell(&format!("load-module ext4; mkdir /mnt; mke2fs {BLOCK_DEVICE} 4096; {mount}"));
    assert_refused(GENERIC, |_| {}, "it is mounted");
    shell("umount /mnt");
    let _writer = open_device(GENERIC);
    assert!(shell(&format!("! {mount} 2>&1")).contains("busy"));
    let claim = File::options().read(true).custom_flags(libc::O_EXCL).open(BLOCK_DEVICE);
    assert_eq!(claim.unwrap_err().raw_os_error(), Some(libc::EBUSY));
}

/// The kernel keeps a block device's pages for as long as anybody has it open.
fn assert_the_page_cache_agrees() {
    let buffered = File::options().read(true).write(true).open(BLOCK_DEVICE).unwrap();
    buffered.write_all_at(&[1; BLOCK], 0).unwrap();
    let mut device = open_device(GENERIC);
    device.assert_holds(0, &[1; BLOCK]);
    device.write_and_prove(0, &[2; BLOCK]).unwrap();
    drop(device);
    let mut found = [0; BLOCK];
    buffered.read_exact_at(&mut found, 0).unwrap();
    assert!(found == [2; BLOCK], "a reader of the block device found stale bytes");
}

fn assert_what_cannot_work_is_refused_with_its_cause() {
    assert_refused(GENERIC, |options| options.io = IoMode::Sync, "choose the auto back end");
    assert_refused(BLOCK_DEVICE, |options| options.io = IoMode::Passthrough, "such as /dev/ng0n1");
    assert_refused("/dev/nvme0", |_| {}, "such as /dev/ng0n1");
    assert_refused("/dev/ng0n3", |_| {}, "8 bytes of metadata");
    assert_refused("/dev/ng0n4", |_| {}, "name a conventional namespace");

    shell("blockdev --setro /dev/nvme0n1");
    assert_refused(GENERIC, |_| {}, "write protected");
    try_open(GENERIC, |options| options.read_only = true).unwrap();
    shell(
        "blockdev --setrw /dev/nvme0n1; mv /dev/nvme0n1 /dev/kept; cp -a /dev/nvme0n2 /dev/nvme0n1",
    );
    assert_refused(GENERIC, |_| {}, "both device files");
    shell("mv /dev/kept /dev/nvme0n1; chown 1000 /dev/ng0n1 /dev/nvme0n1");
    let user = child("BARELOG_UNPRIVILEGED", "1").uid(1000).gid(1000).output().unwrap();
    assert!(user.status.success(), "{user:?}");
}

/// Owning the device files is enough from Linux 6.2 on.
fn use_without_privilege() {
    if !kernel_is_at_least((6, 2)) {
        assert_refused(GENERIC, |_| {}, "CAP_SYS_ADMIN");
    } else {
        prove_a_plain_and_a_durable_write(&mut open_device(GENERIC));
    }
}

/// Namespace 5 is so slow that the second write stays in the drive for seconds.
fn leave_a_write_in_flight() {
    let mut device = open_device("/dev/ng0n5");
    device.write(MIB, &[1; 32 * BLOCK]).unwrap();
    let command = device.writing(0, &[0xdd; BLOCK]);
    device.queue.submit(command);
    device.queue.poll();
    println!("\nin flight");
    loop {
        thread::park();
    }
}

fn assert_a_killed_owners_write_lands_before_the_next_open(next: &str) {
    open_device("/dev/ng0n5").write(0, &[0; BLOCK]).unwrap();
    let mut owner = child("BARELOG_SLOW_WRITER", "1").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "in flight"));
    owner.kill().unwrap();
    open_device(next).assert_holds(0, &[0xdd; BLOCK]);
    owner.wait().unwrap();
}

#[test]
#[ignore = "boots a QEMU guest"]
fn passthrough_excludes_mounts_other_writers_and_a_killed_owners_writes() {
    keep_writing_if_child();
    play_the_host_if_child();
    if env::var_os("BARELOG_UNPRIVILEGED").is_some() {
        return use_without_privilege();
    } else if env::var_os("BARELOG_SLOW_WRITER").is_some() {
        return leave_a_write_in_flight();
    }
    let more = "-drive driver=null-co,if=none,id=a -device nvme-ns,drive=a,nsid=3,ms=8 \
                -drive driver=null-co,if=none,id=b -device nvme-ns,drive=b,nsid=4,zoned=on \
                -drive file={}/3,format=raw,if=none,id=c,throttling.bps-write=65536 \
                -device nvme-ns,drive=c,nsid=5";
    in_guest(&[KERNEL_DRIVER, ("QEMU_OPTS", more)], "", || {
        wait_for("/dev/ng0n5");
        assert_both_device_files_share_one_lock();
        assert_slices_are_locked_one_by_one_through_both_device_files();
        assert_a_mount_and_a_writer_exclude_each_other();
        assert_the_page_cache_agrees();
        assert_opens_after_a_kill(GENERIC);
        assert_opens_after_a_fork_and_a_kill(GENERIC);
        assert_standard_descriptors_are_avoided(GENERIC);
        assert_a_killed_owners_write_lands_before_the_next_open("/dev/ng0n5");
        assert_a_killed_owners_write_lands_before_the_next_open("/dev/nvme0n5");
        assert_what_cannot_work_is_refused_with_its_cause();
    });
}

/// A failed flush may have dropped the cache, so a second one must not hide that.
fn assert_a_failed_write_is_retried_unless_it_is_durable() {
    let mut device = open_device(GENERIC);
    let command = device.writing(160 * 512, &[1; BLOCK]);
    assert_eq!(commands_sent(|| drop(device.queue.run(command).unwrap())), ["write", "write"]);
    let command = device.writing(240 * 512, &[1; BLOCK]).durable();
    let sent = commands_sent(|| {
        assert!(matches!(device.prove(command).unwrap_err().status, Status::Nvme(_)));
    });
    assert_eq!(sent, ["FUA write"]);
}

fn assert_multipathing_writes_through(path: &str) {
    let mut device = open_device(path);
    assert!(has_note(&device, "every write is a FUA write"), "{:?}", device.queue.notes());
    let sent = commands_sent(|| prove_a_plain_and_a_durable_write(&mut device));
    assert_eq!(sent, ["FUA write", "FUA write"]);
    assert_refused(&path.replace("ng", "nvme"), |_| {}, "is locked");
}

#[test]
#[ignore = "boots a QEMU guest"]
fn passthrough_reports_media_errors_and_removal_and_writes_through_a_multipath() {
    let once = [160, 240].map(|sector| {
        format!(
            "[inject-error]\nevent = \"write_aio\"\niotype = \"write\"\nerrno = \"5\"\n\
             sector = \"{sector}\"\nonce = \"on\"\n"
        )
    });
    let two_paths = "-device nvme-subsys,id=pair -device nvme,id=one,subsys=pair,serial=b,addr=06.0 \
                     -device nvme,subsys=pair,serial=b,addr=07.0 \
                     -drive file={}/3,format=raw,if=none,id=c -device nvme-ns,bus=one,drive=c";
    let settings = [KERNEL_DRIVER, ("BLKDEBUG", "{}/blkdebug"), ("QEMU_OPTS", two_paths)];
    in_guest(&settings, &(media_errors() + &once.concat()), || {
        wait_for("/dev/ng0n2");
        wait_for("/dev/ng[12]n1");
        shell("while grep -qv live /sys/class/nvme/*/state; do sleep 0.1; done");
        assert_media_errors_fail_one_command(&mut open_device(GENERIC));
        assert_a_failed_write_is_retried_unless_it_is_durable();
        assert_multipathing_writes_through(&shell("ls /dev/ng[12]n1"));

        let mut device = open_device(GENERIC);
        shell("use-driver vfio-pci");
        assert_eq!(device.write_and_prove(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
    });
}
