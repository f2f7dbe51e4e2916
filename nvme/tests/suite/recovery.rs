//! The driver survives a controller that misbehaves, on the model.

use std::time::Duration;

use barelog_nvme::*;

use crate::model::*;
use crate::support::*;

const WRITE_FAULT: u16 = 0x280;
const READ_ERROR: u16 = 0x281;
const NOT_READY: u16 = 0x082;
/// Short enough to wait for, and long enough that a busy machine does not pass it by itself.
const TIMEOUT: Duration = Duration::from_secs(2);

fn nvme_status(error: IoError) -> (u8, u8) {
    let Status::Nvme(status) = error.status else { panic!("{error}") };
    (status.code_type(), status.code())
}

#[test]
fn a_media_error_fails_its_own_command_with_its_status_and_place() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    model.inject(READ, &[Fault::Fail(DO_NOT_RETRY | READ_ERROR)]);
    for index in 0..20 {
        let command = device.reading(index * BLOCK, BLOCK);
        device.queue.submit(command.tag(index as u64));
    }
    let failed: Vec<_> = device.drain().into_iter().filter(|done| done.result.is_err()).collect();
    let [Completion { tag, result: Err(error), .. }] = failed[..] else { panic!("{failed:?}") };
    assert_eq!(
        (nvme_status(error), error.extent),
        ((2, 0x81), extent(tag as usize * BLOCK, BLOCK))
    );
    assert!(error.to_string().contains("unrecovered read error"), "{error}");
    assert_eq!((model.seen().count(READ), model.seen().enables), (20, 1));
}

#[test]
fn a_failure_that_may_pass_is_retried_four_times() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    model.inject(WRITE, &[Fault::Fail(WRITE_FAULT); 4]);
    device.write(0, &pattern(1, 8 * BLOCK)).unwrap();
    device.assert_holds(0, &pattern(1, 8 * BLOCK));
    model.inject(WRITE, &[Fault::Fail(WRITE_FAULT); 9]);
    assert_eq!(nvme_status(device.write(0, &[1; BLOCK]).unwrap_err()), (2, 0x80));
    assert_eq!(model.seen().count(WRITE), 10);
}

#[test]
fn a_retry_waits_as_long_as_the_controller_asks() {
    let model = Model::new(|config| config.retry_delay = 3);
    let mut device = model.open(1);
    model.inject(READ, &[Fault::Fail(1 << 11 | NOT_READY)]);
    device.read(0, BLOCK).unwrap();
    let [(_, first), (_, second)] = model.seen().commands[..] else { panic!() };
    assert!(second - first > Duration::from_millis(250));
}

#[test]
fn a_failed_flush_is_not_retried_and_voids_every_namespace() {
    let model = Model::new(|_| {});
    let (mut first, mut second) = (model.open(1), model.open(2));
    let command = second.writing(0, &[2; BLOCK]);
    let barrier = second.guarded(command);
    second.drain();
    model.inject(FLUSH, &[Fault::Fail(WRITE_FAULT)]);
    assert_eq!(nvme_status(first.write_and_prove(0, &[1; BLOCK]).unwrap_err()), (2, 0x80));
    assert_eq!(second.queue.wait_for_proof(barrier).unwrap_err().status, Status::Voided);
}

#[test]
fn a_flush_that_is_only_postponed_is_retried() {
    let model = Model::new(|_| {});
    model.inject(FLUSH, &[Fault::Fail(NOT_READY)]);
    model.open(1).write_and_prove(0, &[1; BLOCK]).unwrap();
    assert_eq!(model.seen().count(FLUSH), 2);
}

#[test]
fn a_full_thin_namespace_is_out_of_space() {
    let model = Model::new(|_| {});
    model.inject(WRITE, &[Fault::Fail(DO_NOT_RETRY | 0x081)]);
    assert!(model.open(1).write(0, &[1; BLOCK]).unwrap_err().status.is_out_of_space());
}

#[test]
fn a_late_command_is_aborted_and_tried_again_without_a_reset() {
    let model = Model::new(|_| {});
    model.inject(WRITE, &[Fault::HoldUntilAbort]);
    model.open_with_timeout(TIMEOUT).write_and_prove(0, &[1; BLOCK]).unwrap();
    let seen = model.seen();
    assert_eq!((seen.aborts, seen.count(WRITE), seen.enables), (1, 2, 1));
}

/// Proves one block, leaves a second in the cache, and has a third meet `fault`. After the reset
/// that follows, the second has no proof, the first is still there, and the queue works.
fn assert_resets_after(fault: Fault, timeout: Duration) -> (Status, Seen) {
    let model = Model::new(|config| config.shadow_doorbells = true);
    let mut device = model.open_with_timeout(timeout);
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
    let command = device.writing(BLOCK, &[2; BLOCK]);
    let cached = device.guarded(command);
    device.drain();

    model.inject(WRITE, &[fault]);
    let status = device.write(2 * BLOCK, &[3; BLOCK]).unwrap_err().status;
    model.wait_until(|controller| controller.seen.enables == 2);
    assert!(device.queue.wait_for_proof(cached).unwrap_err().status.is_device_wide());
    device.assert_holds(0, &[[1; BLOCK], [0; BLOCK]].concat());
    // More than a lap of the queues, whose phase must have started afresh.
    (0..300).for_each(|_| device.write(2 * BLOCK, &[4; BLOCK]).unwrap());
    device.write_and_prove(BLOCK, &[5; BLOCK]).unwrap();
    (status, model.seen())
}

#[test]
fn a_silent_controller_is_asked_to_abort_and_then_reset() {
    let (status, seen) = assert_resets_after(Fault::Hold, TIMEOUT);
    assert!(matches!(status, Status::Reset | Status::TimedOut));
    assert_eq!((seen.aborts, seen.enables), (1, 2));
}

#[test]
fn a_fatal_status_or_a_bad_command_id_gets_a_reset_without_waiting_for_a_deadline() {
    use Fault::*;
    for fault in [Fatal, WrongId(0xffff), WrongId(0x1001), RepeatLast] {
        let (status, seen) = assert_resets_after(fault, Duration::from_secs(100));
        assert_eq!((status, seen.aborts, seen.enables), (Status::Reset, 0, 2), "{fault:?}");
    }
}

#[test]
fn a_reset_for_one_namespace_voids_the_other_and_both_go_on() {
    let model = Model::new(|_| {});
    let (mut first, mut second) = (model.open(1), model.open(2));
    let command = second.writing(0, &[2; BLOCK]);
    let barrier = second.guarded(command);
    second.drain();
    model.inject(READ, &[Fault::Fatal]);
    assert_eq!(first.read(0, BLOCK).unwrap_err().status, Status::Reset);
    assert_eq!(second.queue.wait_for_proof(barrier).unwrap_err().status, Status::Voided);
    for device in [&mut first, &mut second] {
        device.write_and_prove(0, &[3; BLOCK]).unwrap();
    }
}

/// The model fails the test if a doorbell rings during a reset, or an old entry is run again.
#[test]
fn resets_under_load_on_several_queues_never_lose_a_proven_write() {
    let model = Model::new(|_| {});
    let first = model.open(2);
    let devices = [first.queue.add_queue().unwrap().into(), first];
    std::thread::scope(|scope| {
        for (thread, mut device) in (0..).zip(devices) {
            let model = &model;
            scope.spawn(move || {
                let mut proofs = 0;
                for block in (thread..600).step_by(2) {
                    if block % 41 == 0 {
                        model.inject(WRITE, &[Fault::WrongId(0xfff)]);
                    }
                    let bytes = pattern(block, BLOCK);
                    if device.write_and_prove(block as usize * BLOCK, &bytes).is_ok() {
                        assert_eq!(model.lock().durable(2, block), Some(&bytes[..]));
                        proofs += 1;
                    }
                    device.drain();
                }
                assert!(proofs > 250);
            });
        }
    });
    assert!(model.seen().enables > 5);
}

#[test]
fn an_idle_controller_that_fails_is_reset_before_it_is_needed() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    let command = device.writing(0, &[2; BLOCK]);
    let unproven = device.guarded(command);
    device.drain();
    model.lock().fail_fatally();
    model.wait_until(|controller| controller.seen.enables == 2);
    // No command saw the reset, and yet it took the cache.
    assert_eq!(device.queue.wait_for_proof(unproven).unwrap_err().status, Status::Voided);
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
}

#[test]
fn a_controller_that_is_gone_fails_every_command_and_can_be_opened_once_it_is_back() {
    for fault in [Fault::Vanish, Fault::Exit] {
        let model = Model::new(|_| {});
        let mut device = model.open(1);
        model.inject(READ, &[fault]);
        assert_eq!(device.read(0, BLOCK).unwrap_err().status, Status::Removed);
        assert_eq!(device.write(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
        assert!(model.try_open(2).unwrap_err().to_string().contains("all ones"));
        drop(device);
        model.open(1).write_and_prove(0, &[1; BLOCK]).unwrap();
    }
}

#[test]
fn a_subscriber_that_panics_leaves_the_controller_without_our_memory() {
    /// It panics at the events of one controller, since all tests of the process share it.
    struct Sink(String);
    impl std::io::Write for Sink {
        fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
            assert!(!String::from_utf8_lossy(line).contains(&self.0), "the subscriber panics");
            Ok(line.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let model = Model::new(|_| {});
    let mut device = model.open(1);
    let barelog_nvme::Locator::VfioUser { socket, .. } = model.locator(1) else { unreachable!() };
    let name = socket.display().to_string();
    tracing_subscriber::fmt().with_writer(move || Sink(name.clone())).init();
    model.lock().fail_fatally();
    model.wait_until(|controller| !controller.reaches_memory());
    assert_eq!(device.write(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
    assert_eq!(model.seen().count(WRITE), 0);
}

/// A read into the only buffer of a pool.
fn read_all_of(pool: &mut Pool) -> Command {
    Command::read(Address(0), pool.take(pool.largest()).unwrap().unwrap())
}

#[test]
fn a_controller_that_will_not_stop_keeps_its_buffer_until_it_is_cut_off() {
    let model = Model::new(|_| {});
    let Device { mut queue, .. } = model.open_with_timeout(TIMEOUT);
    let mut pool = queue.pool(BLOCK);
    model.inject(READ, &[Fault::HoldForEver]);
    assert_eq!(queue.run(read_all_of(&mut pool)).unwrap_err().status, Status::TimedOut);
    while pool.take(BLOCK).unwrap().is_none() {
        queue.wait(TIMEOUT);
    }
    assert!(!model.lock().reaches_memory());
    assert_eq!(queue.run(Command::flush()).unwrap_err().status, Status::Removed);
}

#[test]
fn a_server_that_hangs_never_gets_its_buffer_reused_and_does_not_hold_up_the_close() {
    let model = Model::new(|config| config.mapped_doorbells = true);
    let Device { mut queue, .. } = model.open_with_timeout(TIMEOUT / 4);
    let mut pool = queue.pool(BLOCK);
    model.inject(READ, &[Fault::Freeze]);
    assert_eq!(queue.run(read_all_of(&mut pool)).unwrap_err().status, Status::TimedOut);
    drop(queue);
    assert!(pool.take(BLOCK).unwrap().is_none());
}

#[test]
fn closing_with_a_command_in_flight_stops_the_controller_before_memory_is_freed() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    model.inject(READ, &[Fault::Hold]);
    let command = device.reading(0, 8 * BLOCK);
    device.queue.submit(command);
    let mut turn = device.queue.begin_turn().unwrap();
    turn.run(Duration::ZERO);
    drop((device, turn));
    assert_eq!((model.seen().enables, model.seen().shutdowns), (2, 1));
}

#[test]
fn events_keep_coming_because_each_ones_log_is_read() {
    let model = Model::new(|_| {});
    let _open = model.open(1);
    model.lock().events = vec![0x02_01_01, 0x02_02_01, 0x01_00_00];
    model.wait_until(|controller| controller.seen.logs_read == [2, 2, 1]);
    assert_eq!(model.seen().enables, 1);
}

#[test]
fn a_namespace_that_is_formatted_anew_gets_no_more_commands() {
    for by_event in [true, false] {
        let model = Model::new(|_| {});
        let (mut changed, mut other) = (model.open(1), model.open(2));
        model.lock().config.namespaces[0] = Namespace::new(12);
        if by_event {
            model.lock().events = vec![0x04_00_02];
            model.wait_until(|controller| controller.queue_pairs() == 1);
        } else {
            model.lock().fail_fatally();
            model.wait_until(|controller| controller.seen.enables == 2);
        }
        assert_eq!(changed.write(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
        assert_eq!(model.seen().count(WRITE), 0);
        other.write(0, &[1; BLOCK]).unwrap();
    }
}

#[test]
fn a_controller_that_gains_a_cache_in_a_reset_is_given_up() {
    let model = Model::new(|config| config.volatile_cache = false);
    let mut device = model.open(1);
    model.lock().config.volatile_cache = true;
    model.inject(READ, &[Fault::Fatal]);
    device.read(0, BLOCK).unwrap_err();
    assert_eq!(device.write_and_prove(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
}

#[test]
fn an_event_for_a_persistent_internal_error_gets_a_reset_and_a_transient_one_does_not() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    let command = device.writing(0, &[2; BLOCK]);
    let unproven = device.guarded(command);
    device.drain();
    model.lock().events = vec![0x01_04_00];
    model.wait_until(|controller| controller.seen.logs_read == [1]);
    assert_eq!(model.seen().enables, 1);
    model.lock().events = vec![0x01_03_00];
    model.wait_until(|controller| controller.seen.enables == 2);
    assert_eq!(device.queue.wait_for_proof(unproven).unwrap_err().status, Status::Voided);
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
}

#[test]
fn a_degraded_controller_answers_questions_and_says_why_it_cannot_be_opened() {
    let model = Model::new(|config| config.degraded = true);
    model.lock().warning = 0b1000;
    let (controller, namespaces) = admin::identify(&model.locator(1)).unwrap();
    assert_eq!((controller.queue_pairs, namespaces.len()), (0, 2));
    assert_eq!(admin::health(&model.locator(1)).unwrap().critical_warning, 0b1000);
    let error = model.try_open(1).unwrap_err().to_string();
    let expected = ["grants no I/O queue", "the medium is read-only", "barelog nvme smart"];
    assert!(expected.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn a_controller_that_comes_back_degraded_fails_its_commands_and_still_answers_questions() {
    let model = Model::new(|_| {});
    let mut device = model.open(1);
    model.lock().config.degraded = true;
    model.inject(READ, &[Fault::Fatal]);
    device.read(0, BLOCK).unwrap_err();
    assert_eq!(device.write(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
    assert_eq!(admin::health(&model.locator(1)).unwrap().temperature, 300);
}

#[test]
fn a_request_or_an_error_from_vfio_fails_the_queues_and_lets_the_device_go_while_they_are_open() {
    for (interrupt, shutdowns) in [(REQUEST_INTERRUPT, 1), (ERROR_INTERRUPT, 0)] {
        let model = Model::new(|_| {});
        let (mut busy, mut idle) = (model.open(1), model.open(2));
        let command = idle.writing(0, &[1; BLOCK]);
        let unproven = idle.guarded(command);
        idle.drain();
        model.inject(READ, &[Fault::Hold]);
        let command = busy.reading(0, BLOCK);
        busy.queue.submit(command);
        model.wait_until(|controller| controller.seen.count(READ) == 1);

        model.lock().raise(interrupt);
        model.wait_until(|controller| controller.seen.disconnects == 1);
        assert_eq!(model.seen().shutdowns, shutdowns);
        assert_eq!(busy.drain()[0].result.unwrap_err().status, Status::Removed);
        assert_eq!(idle.queue.wait_for_proof(unproven).unwrap_err().status, Status::Voided);
        assert_eq!(idle.write(0, &[2; BLOCK]).unwrap_err().status, Status::Removed);
        assert!(model.try_open(1).is_err());
        drop((busy, idle));
        model.open(1).write_and_prove(0, &[3; BLOCK]).unwrap();
    }
}
