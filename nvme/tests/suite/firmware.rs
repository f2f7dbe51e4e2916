//! The driver waits while a controller activates firmware, on the model.

use std::thread;
use std::time::{Duration, Instant};

use barelog_nvme::*;

use crate::model::*;
use crate::support::*;

/// A notice that an activation is starting, which names the firmware log.
const ACTIVATION_EVENT: u32 = 0x03_01_02;

fn pause(model: &Model) {
    model.lock().paused = true;
    model.wait_until(|controller| controller.seen.pauses_shown > 0);
}

#[test]
fn a_command_that_a_pause_makes_late_is_not_aborted() {
    const TIMEOUT: Duration = Duration::from_secs(6);
    let model = Model::new(|_| {});
    let mut device = model.open_with_timeout(TIMEOUT);
    pause(&model);
    let command = device.writing(0, &[1; BLOCK]).durable();
    let (barrier, started) = (device.guarded(command), Instant::now());
    while started.elapsed() < TIMEOUT / 2 + Duration::from_millis(100) {
        device.queue.wait(Duration::from_millis(10));
    }
    model.lock().firmware = "2.0";
    model.lock().paused = false;
    device.queue.wait_for_proof(barrier).unwrap();
    // The question comes after the request for an abort.
    assert_eq!(admin::identify(&model.locator(1)).unwrap().0.firmware, "2.0");
    assert_eq!((model.seen().aborts, model.seen().enables), (0, 1));
}

#[test]
fn a_command_that_times_out_does_not_cut_an_activation_short() {
    let model = Model::new(|_| {});
    let mut device = model.open_with_timeout(Duration::from_millis(100));
    model.lock().paused = true;
    assert_eq!(device.write(0, &[1; BLOCK]).unwrap_err().status, Status::TimedOut);
    let shown = model.seen().pauses_shown;
    while model.seen().pauses_shown < shown + 50 && model.seen().resets_in_a_pause == 0 {
        device.queue.wait(Duration::from_millis(10));
    }
    model.lock().paused = false;
    assert_eq!(model.seen().resets_in_a_pause, 0);
}

#[test]
fn a_pause_that_outlasts_the_time_that_the_controller_states_ends_in_a_reset() {
    let model = Model::new(|config| config.activation_time = 2);
    let mut device = model.open(1);
    model.lock().paused = true;
    model.wait_until(|controller| controller.seen.enables == 2);
    device.write_and_prove(0, &[1; BLOCK]).unwrap();
    assert_eq!(model.seen().resets_in_a_pause, 1);
}

#[test]
fn an_open_waits_for_an_activation_that_is_under_way() {
    let model = Model::new(|_| {});
    drop(model.open(1));
    model.lock().paused = true;
    thread::scope(|scope| {
        let opened = scope.spawn(|| drop(model.open(1)));
        model.wait_until(|controller| controller.seen.pauses_shown > 20 || opened.is_finished());
        model.lock().paused = false;
    });
    assert_eq!((model.seen().resets_in_a_pause, model.seen().enables), (0, 2));
}

#[test]
fn a_controller_whose_new_firmware_has_a_cache_is_given_up() {
    for pause_is_seen in [true, false] {
        let model = Model::new(|config| config.volatile_cache = false);
        let mut device = model.open(1);
        if pause_is_seen {
            pause(&model);
            // One look may have been that of a check for a fatal status.
            model.wait_until(|controller| controller.seen.pauses_shown > 5);
        }
        let mut controller = model.lock();
        (controller.config.volatile_cache, controller.paused) = (true, false);
        controller.events.extend((!pause_is_seen).then_some(ACTIVATION_EVENT));
        drop(controller);
        model.wait_until(|controller| !controller.reaches_memory());
        assert_eq!(device.write_and_prove(0, &[1; BLOCK]).unwrap_err().status, Status::Removed);
    }
}
