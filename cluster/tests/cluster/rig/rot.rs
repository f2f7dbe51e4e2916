//! A node's store, looked at and damaged with no server in between.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;

use barelog::{Damage, Options, Store};

use super::{Node, eventually};

impl Node {
    pub(crate) fn flip(&self, place: u64) {
        let (file, mut byte) =
            (File::options().read(true).write(true).open(self.image()).unwrap(), [0]);
        file.read_exact_at(&mut byte, place).unwrap();
        file.write_all_at(&[!byte[0]], place).unwrap();
        file.sync_data().unwrap();
    }

    /// Flips a byte of this text, which must be among the records that a checkpoint has stored.
    pub(crate) fn rot(&self, text: &str) {
        self.rot_in("span", text);
    }

    pub(crate) fn rot_in(&self, kind: &str, text: &str) {
        let (stored, mut count) = (std::fs::read(self.image()).unwrap(), 0);
        for span in self.places_of(kind) {
            let bytes = &stored[span.start as usize..span.end as usize];
            if let Some(at) = bytes.windows(text.len()).position(|window| window == text.as_bytes())
            {
                self.flip(span.start + at as u64 + 1);
                count += 1;
            }
        }
        assert_eq!(count, 1, "node {} should have {text:?} once", self.id);
    }

    /// The bytes of all structures of a kind, such as `span` or `group`.
    pub(crate) fn places_of(&self, kind: &str) -> Vec<Range<u64>> {
        let mut places = Vec::new();
        let visit = |found: barelog::Structure| {
            places.extend(found.bytes.into_iter().filter(|_| found.kind == kind));
            ControlFlow::Continue(())
        };
        barelog::dump(&self.store, Options::default(), visit).unwrap();
        places
    }

    /// Calls `write` until the WAL has over 40 groups, and returns those. A checkpoint may empty the WAL
    /// just before the kill, and the node is then started again.
    pub(crate) async fn kill_with_a_long_wal(&self, write: impl AsyncFn()) -> Vec<Range<u64>> {
        let long_wal = || Some(self.places_of("group")).filter(|groups| groups.len() > 40);
        eventually("a node is killed with many groups in its WAL", async || {
            write().await;
            long_wal()?;
            self.kill();
            let groups = long_wal();
            if groups.is_none() {
                self.start().await;
            }
            groups
        })
        .await
    }

    /// Puts these bytes of the store back, and flips one. Returns the first entry that this damages, if that
    /// is in a log of the first partition.
    pub(crate) fn flip_only(&self, intact: &[u8], place: u64) -> Option<u64> {
        std::fs::write(&self.store, intact).unwrap();
        self.flip(place);
        let (log, entries) = self.damage().pop()?.records?;
        (log.split('.').next() == Some("group-1")).then_some(entries.start)
    }

    pub(crate) fn read_only(&self) -> Store {
        Store::open(&self.store, Options::default().read_only(true)).unwrap()
    }

    /// Changes a value in the store of a node that is down.
    pub(crate) fn edit(&self, partition: &str, key: &str, change: impl FnOnce(Vec<u8>) -> Vec<u8>) {
        let store = Store::open(&self.store, Options::default()).unwrap();
        let partition = store.existing_partition(partition).unwrap();
        let value = change(partition.metadata(key.as_bytes()).unwrap().unwrap_or_default());
        partition.writer().set_metadata(key.as_bytes(), &value).unwrap().wait().unwrap();
        store.close().unwrap();
    }

    /// Leaves the one partition's log as a crash would while it is made: with no vote, and so many entries.
    pub(crate) fn blank_log(&self, entries: u64) {
        let store = Store::open(&self.store, Options::default()).unwrap();
        let logs = store.partitions().unwrap();
        let log = logs.iter().find(|log| log.name().starts_with("group-1")).unwrap();
        let mut writer = log.writer();
        writer.truncate(entries).unwrap().wait().unwrap();
        for key in ["raft/vote", "user/placement", "user/applied", "user/image"] {
            writer.remove_metadata(key.as_bytes()).unwrap().wait().unwrap();
        }
        store.close().unwrap();
    }

    /// What `barelog verify` finds.
    pub(crate) fn damage(&self) -> Vec<Damage> {
        barelog::verify(&self.store, Options::default(), |_| ()).unwrap().damage
    }
}
