//! `barelog nvme` and `barelog doctor` on drives that are safe to take from a kernel.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use barelog::{Options, Store};

use crate::guest::{in_guest, shell};

const BIND: &str = "barelog nvme bind 00:05.0";
const DOCTOR: &str = "barelog doctor vfio://0000:00:05.0";

#[track_caller]
fn assert_bind_refuses(cause: &str) {
    shell(BIND, 1, &[cause, "left as it is"]);
    shell("[ -e /dev/nvme0n1 ]", 0, &[]);
}

#[test]
#[ignore = "boots a QEMU guest"]
fn a_drive_goes_from_the_kernel_to_an_ordinary_user_and_back() {
    // Two functions of one device share an IOMMU group.
    let twins = "-device nvme,serial=a,addr=06.0,multifunction=on -device nvme,serial=b,addr=06.1";
    in_guest(
        &[("QEMU_OPTS", twins)],
        |_| {},
        || {
            shell("barelog nvme identify 00:05.0", 0, &["QEMU NVMe Ctrl", "128.00 MiB"]);
            shell(
                "barelog nvme smart vfio://0000:00:05.0 --json",
                0,
                &["\"temperature_celsius\":50"],
            );
            shell("barelog nvme identify 00:1f.0", 1, &["not an NVMe controller"]);
            shell("barelog nvme smart 00:09.0", 1, &["no PCI device 0000:00:09.0"]);

            // The guest has no modprobe. The twins wait, so that this drive becomes nvme0.
            shell(
                "for twin in /sys/bus/pci/devices/*:06.?; do echo none >$twin/driver_override; done",
                0,
                &[],
            );
            shell("barelog nvme unbind 00:05.0", 1, &["no nvme driver loaded"]);
            shell("use-driver nvme", 0, &[]);
            shell("wait-for-namespace 2; barelog nvme list", 0, &["nvme0n1, nvme0n2"]);
            shell(DOCTOR, 1, &["bound to nvme", "barelog nvme bind 0000:00:05.0"]);

            shell(
                "load-module ext4; mke2fs /dev/nvme0n2 4096; mkdir /mnt; mount -t ext4 /dev/nvme0n2 /mnt",
                0,
                &[],
            );
            assert_bind_refuses("nvme0n2 is mounted on /mnt");
            shell("umount /mnt; mkswap /dev/nvme0n2; swapon /dev/nvme0n2", 0, &[]);
            assert_bind_refuses("nvme0n2 is swap");
            let array = "swapoff /dev/nvme0n2; load-module md; echo md_a >/sys/module/md_mod/parameters/new_array
            echo none >/sys/block/md_a/md/metadata_version; cat /sys/block/nvme0n2/dev >/sys/block/md_a/md/new_dev";
            shell(array, 0, &[]);
            assert_bind_refuses("nvme0n2 is part of md_a");
            shell("echo clear >/sys/block/md_a/md/array_state", 0, &[]);
            let held =
                File::options().read(true).custom_flags(libc::O_EXCL).open("/dev/nvme0n1").unwrap();
            assert_bind_refuses("held by a program");
            drop(held);

            let as_user = |line: &str| format!("su user -c 'PATH=/rig:/bin; {line}'");
            shell(&as_user(BIND), 1, &["only root"]);
            shell("barelog nvme bind /dev/nvme0n1; barelog nvme list", 0, &["vfio://0000:00:05.0"]);
            shell(&as_user(DOCTOR), 1, &["chown 1000 /dev/vfio/", "only 8.00 MiB can be locked"]);
            shell(&format!("{BIND} --owner user"), 0, &[]);
            let device = "vfio://0000:00:05.0";
            let steps = format!(
                "{DOCTOR} && barelog create {device} --wal-size 1m && echo espresso | barelog append {device} orders"
            );
            shell(&format!("ulimit -l unlimited; {}", as_user(&steps)), 0, &[]);

            let store = Store::open(device, Options::default()).unwrap();
            shell("barelog nvme unbind 00:05.0", 1, &["open in another process"]);
            shell("barelog nvme smart 00:05.0", 1, &["is locked"]);
            shell("barelog info vfio://0000:00:05.0", 1, &["is locked", "cannot even read"]);
            store.close().unwrap();
            shell("barelog nvme unbind 00:05.0; wait-for-namespace 1", 0, &[]);
            shell("barelog read /dev/nvme0n1 orders", 0, &["espresso"]);

            shell("barelog nvme unbind 00:06.0; barelog nvme unbind 00:06.1", 0, &[]);
            let sibling = ["shares its IOMMU group", "0000:00:06.1 (nvme)"];
            shell("barelog nvme bind 00:06.0", 0, &sibling);
            shell("barelog doctor vfio://00:06.0", 1, &sibling);
            shell("barelog nvme identify 00:06.0", 1, &sibling);
            shell("readlink /sys/bus/pci/devices/0000:00:06.1/driver", 0, &["/nvme"]);
        },
    );
}

#[test]
#[ignore = "boots a QEMU guest"]
fn without_an_iommu_a_drive_stays_with_the_kernel() {
    in_guest(
        &[("KERNEL_OPTS", "intel_iommu=off"), ("DRIVER", "nvme")],
        |_| {},
        || {
            let remedy = ["no IOMMU protects memory", "intel_iommu=on", "block device"];
            shell(DOCTOR, 1, &remedy);
            shell(BIND, 1, &remedy);
            shell("barelog doctor /dev/nvme0n1", 0, &["sectors of 512 bytes"]);
            shell("barelog doctor /tmp", 0, &["tmpfs"]);
        },
    );
}
