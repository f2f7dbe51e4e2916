//! A controller gets the host memory buffer that it asks for, on the model.
//!
//! The model fails a test if the buffer changes under it, or is still its own at a shutdown.

use barelog_nvme::*;

use crate::model::*;
use crate::support::*;

/// In the units of HMPRE and HMMIN.
const fn mebibytes(count: u32) -> u32 {
    count << 8
}

#[test]
fn a_host_memory_buffer_is_lent_once_and_returned_intact_after_a_reset() {
    let model = Model::new(|config| {
        (config.host_memory, config.page) = ((mebibytes(2), mebibytes(1)), 2);
    });
    admin::health(&model.locator(1)).unwrap();
    assert_eq!(model.seen().host_memory, []);
    let (mut device, _other) = (model.open(1), model.open(2));
    assert_eq!(device.queue.notes(), [""; 0]);
    model.inject(READ, &[Fault::Fatal]);
    device.read(0, BLOCK).unwrap_err();
    device.write_and_prove(0, &pattern(1, MIB)).unwrap();
    assert_eq!(model.seen().host_memory, [(2 << 20, false), (2 << 20, true)]);
}

#[test]
fn a_host_memory_buffer_is_at_most_128_mib() {
    let model = Model::new(|config| config.host_memory = (u32::MAX, 0));
    drop(model.open(1));
    assert_eq!(model.seen().host_memory, [(128 << 20, false)]);
}

#[test]
fn a_controller_that_gets_no_host_memory_buffer_works_with_a_note() {
    for (least, refuses, cause) in [(129, false, "it needs 129 MiB"), (1, true, "it refused one")] {
        let model = Model::new(|config| {
            config.host_memory = (mebibytes(least), mebibytes(least));
            config.refuses_host_memory = refuses;
        });
        let mut device = model.open(1);
        let [note] = device.queue.notes() else { panic!("{:?}", device.queue.notes()) };
        assert!(note.contains("host memory buffer") && note.contains(cause), "{note}");
        device.write_and_prove(0, &[1; BLOCK]).unwrap();
    }
}
