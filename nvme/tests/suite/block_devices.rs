//! The block layer follows what the kernel says of a block device, in a guest.

use barelog_nvme::*;

use crate::guest::{KERNEL_DEVICE, in_guest, open_device, shell};
use crate::support::*;

const QUEUE: &str = "/sys/block/nvme0n1/queue";

fn device() -> Device {
    open_device(&Locator::parse(KERNEL_DEVICE).unwrap())
}

/// Makes sysfs show a value that QEMU's controller cannot be given.
fn show(setting: &str, value: u32) {
    shell(&format!("f=$(mktemp); echo {value} >$f; mount -o bind $f {QUEUE}/{setting}"));
}

fn has_note(device: &Device, text: &str) -> bool {
    device.queue.notes().iter().any(|note| note.contains(text))
}

fn flushes_at_the_drive() -> u64 {
    shell("cat /sys/block/nvme0n1/stat").split_whitespace().nth(15).unwrap().parse().unwrap()
}

fn assert_a_cache_that_is_ignored_is_flushed_once_it_counts_again() {
    let geometry = *device().queue.geometry();
    assert!(geometry.volatile_cache && !geometry.write_through);
    shell(&format!("echo write through >{QUEUE}/write_cache"));
    let mut device = device();
    assert!(device.queue.geometry().write_through && has_note(&device, "drops every flush"));
    shell(&format!("echo write back >{QUEUE}/write_cache"));
    let before = flushes_at_the_drive();
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
    assert_eq!(flushes_at_the_drive(), before + 1);
}

fn assert_a_drive_without_a_cache_is_polled_and_never_flushed() {
    shell(&format!("echo write through >{QUEUE}/write_cache"));
    show("fua", 0);
    let interrupts = || shell("grep nvme0q /proc/interrupts");
    let (mut device, before) = (device(), interrupts());
    assert!(!device.queue.geometry().volatile_cache && !has_note(&device, "drops every flush"));
    for block in 0..20 {
        let command = device.writing(block * BLOCK, &[2; BLOCK]).durable();
        device.prove(command).unwrap();
    }
    device.write_and_prove(0, &[3; BLOCK]).unwrap();
    assert_eq!((interrupts(), device.queue.counters().flushes), (before, 0));
    device.assert_holds(0, &[[3; BLOCK], [2; BLOCK]].concat());
}

fn assert_the_minimum_io_size_is_the_write_unit_where_it_can_be() {
    for (size, unit, noted) in [(16 << 10, 16 << 10, false), (512 << 10, 512, true)] {
        show("minimum_io_size", size);
        let device = device();
        let has_note = has_note(&device, "prefers writes");
        assert_eq!((device.queue.geometry().write_unit, has_note), (unit, noted));
    }
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_write_cache_and_the_minimum_io_size_of_a_block_device_are_followed() {
    in_guest(&[], "", || {
        shell("load-module nvme; echo 1 >/sys/module/nvme/parameters/poll_queues; use-driver nvme");
        // The kernel's scan of the second namespace must be over before interrupts are counted.
        shell("wait-for-namespace 2; head -c 512 /dev/nvme0n2 >/dev/null");
        assert_a_cache_that_is_ignored_is_flushed_once_it_counts_again();
        assert_a_drive_without_a_cache_is_polled_and_never_flushed();
        assert_the_minimum_io_size_is_the_write_unit_where_it_can_be();
    });
}
