//! Four slices of one namespace, through the userspace driver and through the kernel.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use barelog::nvme::{self, DeviceOptions};
use barelog::{Address, Error, Extent, IoMode, Locator, Options, Store, slices};
use rustix::fs::{FallocateFlags, fallocate};

use crate::guest::{in_guest, shell};

const VFIO: &str = "vfio://0000:00:05.0";
const BLOCK_DEVICE: &str = "/dev/nvme0n1";
const NAMES: [&str; 4] = ["a", "b", "c", "d"];
/// The locators of the slices that a child writes to.
const CHILD: &str = "BARELOG_WRITE_SLICES";
const ACKNOWLEDGED: &str = "acknowledged ";
/// Beyond the slices. To zero it makes the first flush after the next write fail.
const TRIGGER: Extent = Extent::new(Address(120 << 20), 4096);
const FAIL_ONE_FLUSH: &str = r#"
[set-state]
event = "pwritev_zero"
new_state = "2"

[inject-error]
event = "write_aio"
state = "2"
iotype = "flush"
errno = "5"
once = "on"
"#;

fn options() -> Options {
    Options::default().wal_size(1 << 20)
}

fn locator(name: &str, device: &str) -> String {
    format!("slice://{name}@{device}")
}

/// Mostly small, and now and then a body. It tells its slice and its offset.
fn record(name: &str, offset: u64) -> Vec<u8> {
    format!("{name}{offset:9}").repeat(if offset % 50 == 25 { 8000 } else { 200 }).into_bytes()
}

/// Runs `inside` in a guest whose first namespace has four slices with a store each.
fn with_four_stores(driver: &str, nvme_options: &str, inside: impl FnOnce()) {
    if let Ok(slices) = env::var(CHILD) {
        return thread::scope(|scope| {
            slices.split(' ').for_each(|slice| drop(scope.spawn(move || write_for_ever(slice))));
        });
    }
    let rules = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fail-one-flush-{driver}"));
    let settings =
        [("DRIVER", driver), ("NVME_OPTS", nvme_options), ("BLKDEBUG", rules.to_str().unwrap())];
    let prepare = |image: &Path| {
        fs::write(&rules, FAIL_ONE_FLUSH).unwrap();
        slices::create(image, &NAMES, slices::Layout::default().size(24 << 20), options()).unwrap();
        for name in NAMES {
            let slice = locator(name, image.to_str().unwrap());
            Store::create(slice, options()).unwrap().close().unwrap();
        }
    };
    in_guest(&settings, prepare, inside);
}

fn write_for_ever(slice: &str) {
    let (name, store) = (&slice["slice://".len()..][..1], Store::open(slice, options()).unwrap());
    let log = store.partition("log").unwrap();
    let (mut writer, first) = (log.writer(), log.next_offset().unwrap());
    for first in (first..).step_by(4) {
        let append = |offset| writer.append(&record(name, offset)).unwrap();
        Vec::from_iter((first..first + 4).map(append)).into_iter().for_each(|token| {
            token.wait().unwrap();
        });
        println!("{ACKNOWLEDGED}{name} {}", first + 4);
        // The fastest must not fill its slice while the slowest is still opening.
        thread::sleep(Duration::from_millis(first.saturating_sub(400) / 4));
    }
}

/// Has a process write to each group of slices, kills them all once every slice has made progress,
/// and checks that each store has all that it acknowledged.
fn write_and_kill(device: &str, groups: &[&[&str]]) {
    let (acknowledgements, output) = std::io::pipe().unwrap();
    let start = |names: &&[&str]| {
        let slices = Vec::from_iter(names.iter().map(|name| locator(name, device)));
        Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--ignored", "--nocapture"])
            .env(CHILD, slices.join(" "))
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .spawn()
            .unwrap()
    };
    let mut children: Vec<Child> = groups.iter().map(start).collect();
    drop(output);
    let (mut ends, mut lines) = ([0; 4], [0; 4]);
    for line in BufReader::new(acknowledgements).lines().map(Result::unwrap) {
        let Some((_, text)) = line.split_once(ACKNOWLEDGED) else { continue };
        let index = NAMES.iter().position(|name| text.starts_with(name)).unwrap();
        (ends[index], lines[index]) = (text[2..].parse().unwrap(), lines[index] + 1);
        if lines.iter().all(|&count| count >= 20) {
            children.iter_mut().for_each(|child| child.kill().unwrap());
        }
    }
    children.iter_mut().for_each(|child| _ = child.wait().unwrap());
    assert!(lines.iter().all(|&count| count >= 20), "{lines:?}");
    for (name, end) in NAMES.into_iter().zip(ends) {
        let store = Store::open(locator(name, device), options()).unwrap();
        assert!(!store.recovery().clean);
        assert_holds(&store, name, end);
        store.close().unwrap();
    }
}

#[track_caller]
fn assert_holds(store: &Store, name: &str, acknowledged: u64) {
    let records = Vec::from_iter(store.partition("log").unwrap().read(0..).map(Result::unwrap));
    assert!(records.len() as u64 >= acknowledged, "{name} has {}", records.len());
    assert!((0..).zip(records).all(|(offset, found)| *found == record(name, offset)), "{name}");
}

/// Has a flush fail under the first of four stores. That one halts, and the others go on.
fn fail_a_flush(open: impl Fn(&str) -> Store, trigger: impl FnOnce()) {
    let stores = NAMES.map(&open);
    let append = |index: usize| {
        let log = stores[index].partition("log")?;
        let offset = log.next_offset()?;
        log.writer().append(&record(NAMES[index], offset)[..])?.wait().map(|_| offset + 1)
    };
    // The flush must be the first store's, so none may have work of its own left to do.
    stores.iter().for_each(|store| store.checkpoint().unwrap().wait().unwrap());
    let first = stores[0].partition("log").unwrap();
    let mut ends = [first.next_offset().unwrap(); 4];
    trigger();
    let outcome = first.writer().append(&record("a", ends[0])[..10]).unwrap().wait();
    assert!(matches!(outcome, Err(Error::Unknown(_))), "{outcome:?}");
    assert!(matches!(append(0), Err(Error::Halted(_))));
    for index in [1, 2, 3].repeat(10) {
        ends[index] = append(index).unwrap();
    }
    drop(first);
    stores.into_iter().for_each(|store| drop(store.close()));
    for (name, end) in NAMES.into_iter().zip(ends) {
        let store = open(name);
        // The append whose outcome was unknown may be there.
        store.partition("log").unwrap().writer().truncate(end).unwrap().wait().unwrap();
        assert_holds(&store, name, end);
    }
}

#[test]
#[ignore = "boots a QEMU guest"]
fn four_slices_under_the_driver_survive_a_kill_and_a_failed_flush_halts_only_one() {
    // With its cache off, QEMU's controller flushes its image for each write.
    with_four_stores("vfio-pci", "write-cache=off,max_ioqpairs=5", || {
        write_and_kill(VFIO, &[&NAMES]);

        let whole = Locator::parse(VFIO).unwrap();
        let drive = nvme::open(&whole, &DeviceOptions::default()).unwrap();
        let drive = std::cell::RefCell::new(drive);
        fail_a_flush(
            |name| Store::open(slices::open(&drive.borrow(), name).unwrap(), options()).unwrap(),
            || drop(drive.borrow_mut().run(nvme::Command::write_zeroes(TRIGGER)).unwrap()),
        );
        drop(drive);

        shell(&format!("barelog slice create {VFIO} e --size 2m"), 0, &["slice://e@vfio://"]);
        shell(&format!("barelog create {VFIO} --force"), 1, &["divided into slices"]);
        shell("use-driver nvme; barelog verify slice://d@/dev/nvme0n1", 0, &[]);
    });
}

#[test]
#[ignore = "boots a QEMU guest"]
fn four_slices_of_the_block_device_survive_a_kill_and_a_failed_flush_halts_only_one() {
    with_four_stores("nvme", "write-cache=on", || {
        write_and_kill(BLOCK_DEVICE, &[&["a"], &["b"], &["c"], &["d"]]);

        // The kernel follows a blocking durable write with a Flush command, and would retry that.
        shell("echo 0 >/sys/module/nvme_core/parameters/max_retries", 0, &[]);
        let device = File::options().write(true).open(BLOCK_DEVICE).unwrap();
        let zero = FallocateFlags::ZERO_RANGE | FallocateFlags::KEEP_SIZE;
        fail_a_flush(
            |name| Store::open(locator(name, BLOCK_DEVICE), options().io(IoMode::Sync)).unwrap(),
            || fallocate(&device, zero, TRIGGER.start.0, TRIGGER.length).unwrap(),
        );

        // The process that had the device's exclusive claim ends before the other.
        let script = "mkfifo /tmp/a /tmp/b
            for name in a b; do
              barelog append slice://$name@/dev/nvme0n1 lines --acks </tmp/$name >/tmp/$name.acks &
              echo $! >/tmp/$name.pid
              (echo line; exec sleep 50) >/tmp/$name 2>&1 &
              echo $! >/tmp/$name.feeder
              until [ -s /tmp/$name.acks ]; do sleep 0.1; done
            done
            kill $(cat /tmp/a.feeder); wait $(cat /tmp/a.pid)
            barelog nvme bind 00:05.0 || kill $(cat /tmp/b.feeder); wait";
        shell(script, 0, &["held by a program"]);
    });
}
