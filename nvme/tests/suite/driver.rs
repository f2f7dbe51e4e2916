//! The driver follows what a controller reports, on the model.

use std::thread;
use std::time::Duration;

use barelog_nvme::*;

use crate::conformance::{Target, assert_steady_state_allocates_nothing, mixed_round, run_all};
use crate::files::{assert_opens_after_a_kill, keep_writing_if_child};
use crate::model::*;
use crate::support::*;
use crate::system_calls::system_calls_during;

fn conforms(namespace: u32, change: impl FnOnce(&mut Config)) -> Seen {
    let model = Model::new(change);
    run_all(&Target::At(model.locator(namespace), IoMode::Auto));
    let seen = model.seen();
    assert_eq!(seen.shutdowns, seen.enables, "a reset, or a close without a shutdown");
    seen
}

fn refusal(change: impl FnOnce(&mut Config)) -> String {
    Model::new(change).try_open(1).unwrap_err().to_string()
}

#[test]
fn a_controller_without_a_transfer_limit_gets_chained_lists() {
    let seen = conforms(1, |config| config.last_entry = u16::MAX);
    assert!(seen.chained_lists > 0 && seen.out_of_order > 0);
}

#[test]
fn the_least_that_a_controller_may_offer_is_enough() {
    let seen = conforms(2, |config| {
        (config.version, config.last_entry, config.queue_pairs, config.mdts) = (0x1_00_00, 1, 1, 4);
        (config.volatile_cache, config.optional_commands) = (false, false);
    });
    assert_eq!(seen.count(FLUSH), 0);
}

#[test]
fn large_pages_a_wide_stride_and_small_limits_are_followed() {
    conforms(1, |config| {
        (config.page, config.stride, config.mdts, config.last_entry) = (2, 5, 3, 6);
        (config.limits, config.command_sets) = ((2, 1000), 1 << 6);
    });
}

#[test]
fn shadow_doorbells_take_the_place_of_register_writes() {
    let seen = conforms(2, |config| (config.shadow_doorbells, config.stride) = (true, 2));
    assert_eq!(seen.doorbells[1], 0);
}

#[test]
fn shadow_doorbells_that_are_offered_and_refused_are_done_without() {
    let model = Model::new(|config| {
        (config.shadow_doorbells, config.refuses_shadow_doorbells) = (true, true)
    });
    model.open(1).write_and_prove(0, &[1; BLOCK]).unwrap();
}

#[test]
fn a_batch_shares_a_doorbell_and_completions_need_hardly_any() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    for _ in 0..100 {
        for index in 0..8 {
            let command = device.reading(index * BLOCK, BLOCK);
            device.queue.submit(command);
        }
        device.drain();
    }
    // The first command of a batch finds the drive idle, and goes ahead of the others.
    assert_eq!(model.seen().doorbells, [200, 800 / 256]);
}

/// A thread that the scheduler starves makes the driver sleep, so one clean run in five is enough.
pub(crate) fn assert_steady_state_makes_no_system_call(device: &mut Device) {
    mixed_round(device);
    let mut run = || system_calls_during(|| (0..100).for_each(|_| mixed_round(device)));
    assert!((0..5).any(|_| run() == 0));
}

#[test]
fn a_steady_state_makes_no_system_call_and_no_allocation() {
    let model = Model::new(|config| config.mapped_doorbells = true);
    assert_steady_state_allocates_nothing(&Target::At(model.locator(1), IoMode::Auto));
    assert_steady_state_makes_no_system_call(&mut model.open(1));
}

#[test]
fn what_is_proven_is_on_the_medium_and_a_plain_write_is_not() {
    let model = Model::new(|_| {});
    let mut device = model.open(2);
    device.write(0, &[1; BLOCK]).unwrap();
    let command = device.writing(BLOCK, &[2; BLOCK]).durable();
    device.prove(command).unwrap();
    assert_eq!(model.lock().durable(2, 0), None);
    assert_eq!(model.lock().durable(2, 1), Some(&[2; BLOCK][..]));
    device.write_and_prove(2 * BLOCK, &[3; BLOCK]).unwrap();
    assert_eq!(model.lock().durable(2, 2), Some(&[3; BLOCK][..]));
}

#[test]
fn block_addresses_have_64_bits_and_format_indexes_6() {
    let model = Model::new(|config| {
        config.namespaces = vec![Namespace { blocks: 1 << 40, format: 37, ..Namespace::new(12) }];
    });
    let block = (1 << 35) + 5;
    model.open(1).write_and_prove(block * BLOCK, &[1; BLOCK]).unwrap();
    assert_eq!(model.lock().durable(1, block as u64), Some(&[1; BLOCK][..]));
}

#[test]
fn the_write_granularity_is_followed_where_it_can_be() {
    for (granularity, unit, notes) in [(0, 512, 0), (31, 16 << 10, 0), (47, 512, 1), (1023, 512, 1)]
    {
        let model = Model::new(|config| config.namespaces[0].granularity = granularity);
        let queue = model.try_open(1).unwrap();
        assert_eq!((queue.geometry().write_unit, queue.notes().len()), (unit, notes));
    }
}

#[test]
fn either_bit_of_optperf_makes_the_write_granularity_count() {
    for (performance_fields, unit) in [(0b00, 512), (0b01, 8192), (0b10, 8192), (0b11, 8192)] {
        let model = Model::new(|config| {
            config.version = 0x2_01_00;
            config.namespaces[0] =
                Namespace { granularity: 15, performance_fields, ..Namespace::new(9) };
        });
        assert_eq!(model.try_open(1).unwrap().geometry().write_unit, unit);
    }
}

/// The commands that write 300 blocks from block 200 on. The read of them must take the same.
pub(crate) fn commands_of_a_long_write(change: impl FnOnce(&mut Config)) -> Vec<(u64, usize)> {
    let model = Model::new(change);
    let (mut device, bytes) = (model.open(1), pattern(1, 300 * 512));
    device.write(200 * 512, &bytes).unwrap();
    let mut writes = std::mem::take(&mut model.lock().seen.transfers);
    device.assert_holds(200 * 512, &bytes);
    let mut reads = model.seen().transfers;
    writes.sort();
    reads.sort();
    assert_eq!(writes, reads);
    writes
}

#[test]
fn no_command_crosses_the_optimal_io_boundary() {
    let with = |blocks| commands_of_a_long_write(|config| config.namespaces[0].boundary = blocks);
    assert_eq!(with(128), [(200, 56), (256, 128), (384, 116)]);
    for senseless in [0, 1, 100] {
        assert_eq!(with(senseless), [(200, 300)]);
    }
    conforms(1, |config| config.namespaces[0].boundary = 256);
}

/// Each of two namespaces is written from a thread of its own, at the same addresses.
pub(crate) fn assert_namespaces_work_at_once(locators: [Locator; 2]) {
    let both_open = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        for (seed, locator) in (0..).zip(&locators) {
            let both_open = &both_open;
            scope.spawn(move || {
                let queue = open(locator, &DeviceOptions::default());
                both_open.wait();
                let (mut device, bytes) = (Device::from(queue.unwrap()), pattern(seed, MIB));
                for (index, part) in bytes.chunks(4 * BLOCK).enumerate() {
                    device.write_and_prove(index * part.len(), part).unwrap();
                }
                device.assert_holds(0, &bytes);
            });
        }
    });
}

#[test]
fn two_namespaces_share_one_bring_up_and_one_shutdown() {
    let model = Model::new(|_| {});
    assert_namespaces_work_at_once([1, 2].map(|id| model.locator(id)));
    assert_eq!((model.seen().enables, model.seen().shutdowns), (1, 1));
}

#[test]
fn a_queue_pair_is_free_again_once_its_queue_is_dropped() {
    let model = Model::new(|config| config.queue_pairs = 2);
    let (first, mut second) = (model.open(1), model.open(2));
    let error = first.queue.add_queue().unwrap_err().to_string();
    assert!(error.contains("all 2 I/O queue pairs"), "{error}");
    drop(first);
    model.open(1).write_and_prove(0, &[1; BLOCK]).unwrap();
    second.write_and_prove(0, &[2; BLOCK]).unwrap();
}

#[test]
fn a_slow_controller_gets_the_time_that_it_asks_for_and_no_more() {
    let model = Model::new(|config| config.transition = Duration::from_millis(700));
    drop(model.open_with_timeout(Duration::from_millis(100)));
    assert_eq!(model.seen().shutdowns, 1);
    let error = refusal(|config| config.transition = Duration::MAX);
    assert!(error.contains("did not get ready within 1.5s"), "{error}");
}

#[test]
fn a_controller_is_taken_over_from_an_owner_that_was_killed() {
    keep_writing_if_child();
    let model = Model::new(|_| {});
    assert_opens_after_a_kill(&model.locator(1).to_string());
    assert_eq!((model.seen().enables, model.seen().shutdowns), (2, 1));
}

#[test]
fn what_the_driver_does_not_support_is_refused_by_name() {
    type Change = fn(&mut Config);
    let cases: [(Change, &str); 9] = [
        (|config| config.namespaces[0].metadata = 8, "8 bytes of metadata"),
        (|config| config.namespaces[0].block_shift = 17, "blocks of 131072 bytes"),
        (|config| config.namespaces[0].write_protected = true, "write protected"),
        (
            |config| config.namespaces[0].blocks = 0,
            "no active namespace 1; name one that it has: 2",
        ),
        (|config| (config.command_sets, config.namespaces[0].command_set) = (0x41, 2), "is zoned"),
        (|config| config.command_sets = 0x80, "no NVM command set"),
        (|config| config.page = 5, "pages of 128 KiB"),
        (|config| config.last_entry = 0, "queues of a single entry"),
        (|config| config.pci_id = (0x106b, 0x2005), "entries of 128 bytes"),
    ];
    for (change, expected) in cases {
        let error = refusal(change);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_controller_can_be_asked_about_itself_whether_it_is_open_or_not() {
    let model = Model::new(|config| config.mdts = 5);
    let (controller, namespaces) = admin::identify(&model.locator(1)).unwrap();
    assert_eq!((&*controller.model, &*controller.serial), ("A model?[2J", "M1"));
    assert_eq!((controller.max_transfer, controller.queue_pairs), (Some(128 << 10), 8));
    assert_eq!(
        namespaces.iter().map(|found| (found.id, found.block_size)).collect::<Vec<_>>(),
        [(1, 512), (2, 4096)]
    );
    assert_eq!(model.seen().shutdowns, 1);

    let _open = model.open(1);
    model.lock().warning = 0b100;
    let health = admin::health(&model.locator(1)).unwrap();
    assert_eq!(
        (health.temperature, health.bytes_written, health.unsafe_shutdowns),
        (300, 1_536_000, 7)
    );
    assert_eq!(health.warnings().collect::<Vec<_>>(), ["the reliability is degraded"]);
}

#[test]
fn what_is_no_server_is_refused_by_name() {
    use std::io::Write;
    use std::os::unix::net::UnixListener;
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let error = |name| {
        let locator = Locator::parse(format!("vfio-user://{}", path(name).display())).unwrap();
        open(&locator, &DeviceOptions::default()).unwrap_err().to_string()
    };
    assert!(error("missing").contains("does not exist"));
    std::fs::write(path("file"), "").unwrap();
    assert!(error("file").contains("is not a socket"));
    let listener = UnixListener::bind(path("other")).unwrap();
    let server = thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        client
    });
    assert!(error("other").contains("not vfio-user"));
    server.join().unwrap();
}
