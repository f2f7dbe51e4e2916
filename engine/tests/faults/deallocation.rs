//! What the device is told of space that holds nothing.

use std::sync::{Arc, Mutex};

use barelog::Options;
use barelog::polled::Core;
use barelog_nvme::sim::{Disk, Fault};
use barelog_nvme::{Action, Extent};

use crate::rig::{BLOCK, MIB, SECOND, WAL, orderly, record};

#[test]
fn new_and_freed_space_is_deallocated_and_a_failure_to_do_so_costs_nothing() {
    for fault in [None, Some(Fault::FailBefore)] {
        let (disk, told) = (Disk::new(orderly()), Arc::new(Mutex::new(Vec::<Extent>::new())));
        let log = Arc::clone(&told);
        disk.inject(move |request| {
            (request.action == Action::Deallocate)
                .then(|| log.lock().unwrap().push(request.extent))?;
            fault
        });
        let mut core =
            Core::create(disk.open().unwrap(), Options::default().wal_size(MIB as u64)).unwrap();
        let settle = |core: &mut Core| {
            core.poll();
            while !core.is_idle() {
                core.wait(SECOND);
            }
            let told = std::mem::take(&mut *told.lock().unwrap());
            assert!(told.iter().all(|extent| extent.start.0 >= WAL.end), "{told:?}");
            told.iter().map(|extent| extent.length).sum::<u64>()
        };
        // Four blocks hold mirrors of the superblock.
        let (new, area) = (settle(&mut core), disk.size() - WAL.end - 4 * BLOCK);
        assert!(new == area || (fault.is_some() && new > 0), "{new} of {area}");
        assert_eq!(core.info().unused, area);

        let partition = core.partition("log").unwrap();
        let writer = core.writer(partition).unwrap();
        let _ = [0, 1, 2].map(|number| core.append(&writer, &record(number, MIB)).unwrap());
        let _ = core.trim(&writer, 2).unwrap();
        assert_eq!(settle(&mut core), 0, "the current checkpoint's WAL still names them");
        let _ = core.checkpoint().unwrap();
        assert_eq!(settle(&mut core) / MIB as u64, 2);
        core.close().unwrap();
        let found = barelog::verify(disk.open().unwrap(), Options::default(), |_| {}).unwrap();
        assert_eq!((found.records, found.damage), (1, vec![]));
    }
}
