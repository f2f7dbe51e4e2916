//! The names of devices. An error is `Copy`, so it holds an id into this table and not the text.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use crate::descriptor::without_fork;

/// How many names are kept beside those of the devices that are open.
const CLOSED_NAMES: usize = 1024;

static TABLE: Mutex<Table> = Mutex::new(Table { names: VecDeque::new(), last_id: 0 });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceId(u32);

/// A device's name, which stays in the table at least as long as this value lives.
#[derive(Clone)]
pub(crate) struct DeviceName {
    pub(crate) id: DeviceId,
    pub(crate) text: Arc<str>,
}

struct Table {
    /// In the order in which they were last opened.
    names: VecDeque<DeviceName>,
    last_id: u32,
}

fn with_table<T>(work: impl FnOnce(&mut Table) -> T) -> T {
    without_fork(|| work(&mut TABLE.lock().unwrap_or_else(PoisonError::into_inner)))
}

impl DeviceName {
    pub(crate) fn new(text: &str) -> Self {
        with_table(|table| table.insert(text))
    }
}

impl DeviceId {
    pub(crate) fn name(self) -> Option<String> {
        with_table(|table| table.find(self).map(String::from))
    }
}

impl Table {
    fn insert(&mut self, text: &str) -> DeviceName {
        let known = self.names.iter().position(|name| &*name.text == text);
        let name = known.and_then(|index| self.names.remove(index)).unwrap_or_else(|| {
            self.last_id = self.last_id.wrapping_add(1);
            DeviceName { id: DeviceId(self.last_id), text: text.into() }
        });
        let is_closed = |name: &DeviceName| Arc::strong_count(&name.text) == 1;
        let closed = self.names.iter().filter(|name| is_closed(name)).count();
        let mut excess = closed.saturating_sub(CLOSED_NAMES);
        self.names.retain(|name| {
            let evicts = excess > 0 && is_closed(name);
            excess -= usize::from(evicts);
            !evicts
        });
        self.names.push_back(name.clone());
        name
    }

    fn find(&self, id: DeviceId) -> Option<&str> {
        self.names.iter().find(|name| name.id == id).map(|name| &*name.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_bounded_and_forgets_only_the_oldest_closed_devices() {
        let mut table = Table { names: VecDeque::new(), last_id: 0 };
        let open = table.insert("open");
        let closed: Vec<_> =
            (0..2 * CLOSED_NAMES).map(|number| table.insert(&number.to_string()).id).collect();
        assert_eq!(table.names.len(), CLOSED_NAMES + 2);
        assert_eq!(table.find(open.id), Some("open"));
        assert_eq!(table.find(closed[0]), None);
        assert_eq!(table.find(closed[CLOSED_NAMES]), Some(&*CLOSED_NAMES.to_string()));
        assert_eq!(table.insert("open").id, open.id);
    }
}
