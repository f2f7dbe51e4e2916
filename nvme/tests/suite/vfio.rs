//! What only the kernel's VFIO can show, in a guest: groups, cgroups, BARs and interrupts.

use std::{fs, process, thread};

use barelog_nvme::*;

use crate::guest::{KERNEL_DEVICE, in_guest, namespace, open_device, shell};
use crate::model::ERROR_INTERRUPT;
use crate::support::*;

/// Two functions of one device, which therefore share an IOMMU group.
const TWINS: &str = "-drive driver=null-co,read-zeroes=on,if=none,id=a \
                     -drive driver=null-co,read-zeroes=on,if=none,id=b \
                     -device nvme,serial=a,drive=a,addr=06.0,multifunction=on \
                     -device nvme,serial=b,drive=b,addr=06.1";

fn twin(function: u8) -> Device {
    open_device(&Locator::parse(format!("vfio://0000:00:06.{function}")).unwrap())
}

/// The descriptors of VFIO devices that this process has.
fn open_devices() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap());
    let is_device = |target: std::path::PathBuf| target.to_str().unwrap().contains("vfio-device");
    let devices = entries.filter(|entry| fs::read_link(entry.path()).is_ok_and(is_device));
    devices.map(|entry| entry.file_name().to_str().unwrap().parse().unwrap()).collect()
}

/// Has the kernel raise the error interrupt, as it does after an error on the link.
fn raise_an_error(device: i32) {
    const SET_IRQS: u32 = (b';' as u32) << 8 | 110;
    const TRIGGER_NOW: u32 = 1 << 5 | 1;
    let set = [20, TRIGGER_NOW, ERROR_INTERRUPT, 0, 1];
    // SAFETY: the kernel reads the 20 bytes of `set`.
    assert_eq!(unsafe { libc::ioctl(device, SET_IRQS as _, &set) }, 0);
}

fn locked_memory() -> String {
    shell(&format!("grep VmLck /proc/{}/status", process::id()))
}

fn assert_two_drives_of_one_group_open_fail_and_close_apart() {
    shell(
        "cd /sys/bus/pci/devices; [ $(ls 0000:00:06.0/iommu_group/devices | wc -l) = 2 ]
         for twin in *:06.?; do echo vfio-pci >$twin/driver_override; echo $twin >../drivers_probe; done",
    );
    let mut first = twin(0);
    first.assert_holds(0, &[0; BLOCK]);
    let ([failing], alone) = (open_devices().try_into().unwrap(), locked_memory());
    for _ in 0..2 {
        twin(1).assert_holds(0, &[0; BLOCK]);
        first.assert_holds(0, &[0; BLOCK]);
        assert_eq!(locked_memory(), alone);
    }
    let mut second = twin(1);
    second.assert_holds(0, &[0; BLOCK]);
    raise_an_error(failing);
    let status = (0..).find_map(|_| first.read(0, BLOCK).err()).unwrap().status;
    assert_eq!((status, open_devices().len()), (Status::Removed, 1));
    second.assert_holds(0, &[0; BLOCK]);
    drop((first, second));
    shell(
        "cd /sys/bus/pci/devices
         for twin in *:06.?; do echo none >$twin/driver_override; echo $twin >$twin/driver/unbind; done",
    );
}

fn assert_a_cgroup_without_huge_pages_gets_ordinary_ones() {
    shell(&format!(
        "echo 4 >/proc/sys/vm/nr_hugepages; mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup
         echo +hugetlb >cgroup.subtree_control; mkdir none
         echo 0 >none/hugetlb.2MB.max; echo {} >none/cgroup.procs",
        process::id()
    ));
    let (mut device, bytes) = (open_device(&namespace(1)), pattern(1, MIB));
    device.write_and_prove(0, &bytes).unwrap();
    device.assert_holds(0, &bytes);
    assert_ne!(shell("cat /sys/fs/cgroup/none/hugetlb.2MB.events"), "max 0");
}

/// Makes each shared mapping of this thread fail, as that of a BAR does if it shares a page.
fn forbid_shared_mappings() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let flags = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 3 * 8;
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_mmap as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, flags, 0),
        step(BPF_JMP | BPF_JSET | BPF_K, libc::MAP_SHARED as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the call affects this thread alone, and `program` is valid during it.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) };
    assert_eq!(result, 0);
}

fn assert_registers_that_cannot_be_mapped_are_reached_by_system_calls() {
    let open = || {
        forbid_shared_mappings();
        open_device(&namespace(1))
    };
    let (mut device, bytes) = (thread::spawn(open).join().unwrap(), pattern(2, MIB));
    let notes = device.queue.notes();
    assert!(notes.iter().any(|note| note.contains("costs a system call")), "{notes:?}");
    device.write_and_prove(0, &bytes).unwrap();
    device.assert_holds(0, &bytes);
}

fn assert_an_unbind_takes_the_drive_from_open_queues() {
    let (mut device, bytes) = (open_device(&namespace(1)), pattern(3, MIB));
    device.write_and_prove(0, &bytes).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| shell("use-driver nvme"));
        let error = (0..).find_map(|_| device.write(MIB, &[1; BLOCK]).err()).unwrap();
        assert_eq!(error.status, Status::Removed);
    });
    assert_eq!(device.read(0, 8 * MIB).unwrap_err().status, Status::Removed);
    open_device(&Locator::parse(KERNEL_DEVICE).unwrap()).assert_holds(0, &bytes);
}

#[test]
#[ignore = "boots a QEMU guest"]
fn the_driver_lives_with_a_shared_group_a_cgroup_an_unmappable_bar_and_an_unbind() {
    in_guest(&[("QEMU_OPTS", TWINS)], "", || {
        assert_two_drives_of_one_group_open_fail_and_close_apart();
        assert_a_cgroup_without_huge_pages_gets_ordinary_ones();
        assert_registers_that_cannot_be_mapped_are_reached_by_system_calls();
        assert_an_unbind_takes_the_drive_from_open_queues();
    });
}
