//! The table in memory, and a transaction's view of it.

use std::collections::BTreeMap;

pub(crate) type Table = BTreeMap<String, i64>;
/// A key with its new value, or with none if it is removed.
pub(crate) type Change = (String, Option<i64>);

pub(crate) fn apply(table: &mut Table, changes: Vec<Change>) {
    for (key, value) in changes {
        match value {
            Some(value) => table.insert(key, value),
            None => table.remove(&key),
        };
    }
}

/// Reads its own changes, and keeps them to itself until it commits.
pub(crate) struct Transaction<'a> {
    table: &'a Table,
    changes: BTreeMap<String, Option<i64>>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(table: &'a Table) -> Self {
        Self { table, changes: BTreeMap::new() }
    }

    pub(crate) fn get(&self, key: &str) -> Option<i64> {
        self.changes.get(key).copied().unwrap_or_else(|| self.table.get(key).copied())
    }

    /// Gives the key a value, or removes it.
    pub(crate) fn set(&mut self, key: &str, value: Option<i64>) {
        self.changes.insert(key.into(), value);
    }

    pub(crate) fn into_changes(self) -> Vec<Change> {
        self.changes.into_iter().collect()
    }
}
