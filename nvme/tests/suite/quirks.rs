//! The driver works around controllers that depart from the specification, on the model.

use std::time::Duration;

use barelog_nvme::*;

use crate::driver::commands_of_a_long_write;
use crate::model::*;
use crate::support::*;

fn geometry(id: (u16, u16)) -> Geometry {
    *Model::new(|config| config.pci_id = id).try_open(1).unwrap().geometry()
}

#[test]
fn write_zeroes_is_not_offered_where_it_is_known_to_be_broken() {
    for (id, offered) in [((0x8086, 0xf1a5), false), ((0x1c5c, 0x1d59), false), ((0x1c5c, 1), true)]
    {
        assert_eq!(geometry(id).supports(Action::WriteZeroes), offered, "{id:x?}");
    }
}

/// The O2 Micro needs only aligned PRP lists, which the model asks of every driver.
#[test]
fn only_a_controller_that_loses_data_under_load_gets_one_command_at_a_time() {
    assert_eq!([(0x106b, 0x2001), (0x1217, 0x8760)].map(|id| geometry(id).depth), [1, 128]);
}

#[test]
fn a_controller_that_cannot_list_descriptors_is_not_asked_to() {
    const DESCRIPTORS: u32 = 3;
    let is_asked = |id| {
        let model = Model::new(|config| (config.pci_id, config.command_sets) = (id, 0x41));
        drop(model.open(1));
        model.seen().identified.contains(&DESCRIPTORS)
    };
    assert!(is_asked((0x126f, 0x2262)));
    let unable = [(0x126f, 0x2263), (0x1b4b, 0x1092), (0x1bb1, 0x0100), (0x1c5f, 0x0555)];
    assert_eq!(unable.map(is_asked), [false; 4]);
}

#[test]
fn no_command_crosses_the_stripe_of_a_controller_that_does_not_report_it() {
    let with = |id| commands_of_a_long_write(|config| (config.pci_id, config.mdts) = (id, 5));
    assert_eq!(with((0x8086, 0x0a55)), [(200, 56), (256, 244)]);
    assert_eq!(with((0x8086, 0x0a56)), [(200, 256), (456, 44)]);
}

#[test]
fn a_controller_known_by_its_id_or_its_model_is_left_alone_after_it_is_disabled() {
    for (pci_id, name) in
        [((0x144d, 0xa821), "PM1725"), ((0x144d, 0xa808), "Samsung Portable SSD X5")]
    {
        let model = Model::new(|config| (config.pci_id, config.model) = (pci_id, name));
        let _open = model.open(1);
        model.lock().fail_fatally();
        model.wait_until(|controller| controller.seen.enables == 2);
        assert!(model.seen().rest_after_disable.unwrap() > Duration::from_millis(2300), "{name}");
    }
}

/// The model fails the test unless each list of ranges has a page that holds nothing else.
#[test]
fn a_range_to_deallocate_has_a_page_of_its_own() {
    let model = Model::new(|config| config.mdts = 5);
    let mut device = model.open(2);
    // Each transfer id has had a PRP list first.
    device.write(0, &pattern(1, MIB)).unwrap();
    for block in 0..8 {
        device.queue.submit(Command::deallocate(extent(block * BLOCK, BLOCK)));
    }
    assert!(device.drain().iter().all(|done| done.result.is_ok()));
    assert_eq!(model.seen().count(DATASET_MANAGEMENT), 8);
    device.assert_holds(8 * BLOCK, &pattern(1, MIB)[8 * BLOCK..]);
}
