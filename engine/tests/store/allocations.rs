use std::collections::VecDeque;

use barelog::{Options, Store};

use crate::{record, scratch};

/// What does allocate is the doubling of a few lists, a pack, and a checkpoint.
#[test]
fn an_append_allocates_nothing_whether_small_or_large_alone_or_pipelined() {
    for (length, depth, count) in
        [(256, 1, 1000), (256, 512, 20_000), (70_000, 1, 1000), (70_000, 8, 1000)]
    {
        let (_folder, path) = scratch();
        let store = Store::create(&path, Options::default().wal_size(64 << 20)).unwrap();
        let (mut writer, bytes) = (store.partition("log").unwrap().writer(), record(0, length));
        let mut tokens = VecDeque::with_capacity(depth);
        let counted = allocation_counter::measure(|| {
            for _ in 0..count {
                tokens.push_back(writer.append(&bytes).unwrap());
                if tokens.len() == depth {
                    tokens.pop_front().unwrap().wait().unwrap();
                }
            }
        });
        assert!(
            counted.count_total < 100.max(count / 50),
            "{} for {count} × {length} at depth {depth}",
            counted.count_total
        );
    }
}
