use std::cell::{Cell, RefCell};

use barelog::{Error, Resource, Store, Writer};

use crate::{record, scratch, small};

/// A record that has another writer try its luck while it is being copied into its body.
struct Meddling {
    bytes: Vec<u8>,
    looks: Cell<u32>,
    other: RefCell<Writer>,
    answer: Cell<Option<Error>>,
}

impl AsRef<[u8]> for Meddling {
    fn as_ref(&self) -> &[u8] {
        // The first look is for its length.
        if self.looks.replace(self.looks.get() + 1) == 1 {
            self.answer.set(self.other.borrow_mut().try_append(&self.bytes).err());
        }
        &self.bytes
    }
}

#[test]
fn a_body_that_is_still_being_filled_counts_against_the_budget() {
    let (_folder, path) = scratch();
    let store = Store::create(&path, small().memory_budget(4 << 20)).unwrap();
    let log = store.partition("log").unwrap();
    let bytes = record(0, 3 << 19);
    // The file grows, and the checkpoint leaves the WAL empty.
    let mut writer = log.writer();
    (0..2).for_each(|_| writer.append(&bytes).unwrap().wait().unwrap());
    writer.trim(2).unwrap().wait().unwrap();
    store.checkpoint().unwrap().wait().unwrap();

    let other = RefCell::new(log.writer());
    let records = [Meddling { bytes, looks: Cell::new(0), other, answer: Cell::new(None) }];
    writer.append_many(&records).unwrap().wait().unwrap();
    let answer = records[0].answer.take();
    assert!(matches!(answer, Some(Error::Busy(Resource::Memory))), "{answer:?}");
}
