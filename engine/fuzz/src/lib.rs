//! What the fuzz targets share. Run one from `engine/`:
//!
//! ```text
//! cargo fuzz run -s none wal -- -max_total_time=600 -timeout=20 -rss_limit_mb=512
//! ```
//!
//! A target lays its input over a real store and mends the checksums, so that the input reaches the
//! decoders behind them. It writes its own seeds, taken from that store, when it starts. With
//! `BARELOG_FUZZ_ENCRYPTED=1` that store is encrypted, and so is the input that is laid over it.

#![forbid(unsafe_code)]

mod exercise;
mod specimen;

// The engine keeps its structures private, so they are compiled here a second time, with the
// modules that they use.
#[allow(dead_code)]
#[path = "../../src/change.rs"]
mod change;
#[allow(dead_code)]
#[path = "../../src/encryption/mod.rs"]
mod encryption;
#[allow(dead_code, unused_imports)]
#[path = "../../src/error/mod.rs"]
mod error;
#[allow(dead_code)]
#[path = "../../src/format/mod.rs"]
mod format;
#[allow(dead_code, unused_imports)]
#[path = "../../src/metadata/mod.rs"]
mod metadata;

// These are the server's.
#[allow(dead_code)]
#[path = "../../../cluster/src/ids.rs"]
mod ids;
#[path = "../../../cluster/src/http/batch.rs"]
mod json_batch;
#[allow(dead_code)]
#[path = "../../../cluster/src/records.rs"]
mod records;
#[allow(dead_code)]
#[path = "../../../cluster/src/time.rs"]
mod time;

// These are the Rust client's.
#[path = "../../../cluster/clients/rust/src/fetched.rs"]
mod fetched;
#[allow(dead_code)]
#[path = "../../../cluster/clients/rust/src/roster.rs"]
mod roster;

// These are the benchmark's.
#[allow(dead_code)]
#[path = "../../../bench/src/qualify/acknowledgement.rs"]
mod acknowledgement;
#[allow(dead_code)]
#[path = "../../../bench/src/block_sizes.rs"]
mod block_sizes;
#[allow(dead_code)]
#[path = "../../../bench/src/direction.rs"]
mod direction;
#[allow(dead_code)]
#[path = "../../../bench/src/distribution.rs"]
mod distribution;
#[allow(dead_code)]
#[path = "../../../bench/src/engine_kind.rs"]
mod engine_kind;
#[allow(dead_code)]
#[path = "../../../bench/src/filename.rs"]
mod filename;
#[allow(dead_code)]
#[path = "../../../bench/src/job.rs"]
mod job;
#[allow(dead_code)]
#[path = "../../../bench/src/logs.rs"]
mod logs;
#[allow(dead_code)]
#[path = "../../../bench/src/options.rs"]
mod options;
#[allow(dead_code)]
#[path = "../../../bench/src/pace.rs"]
mod pace;
#[allow(dead_code)]
#[path = "../../../bench/src/pattern.rs"]
mod pattern;
#[allow(dead_code)]
#[path = "../../../bench/src/split.rs"]
mod split;
#[allow(dead_code)]
#[path = "../../../bench/src/units.rs"]
mod units;
#[allow(dead_code)]
#[path = "../../../bench/src/values.rs"]
mod values;
#[allow(dead_code)]
#[path = "../../../bench/src/verify_pattern.rs"]
mod verify_pattern;

/// What `job` needs of the benchmark's module of this name.
mod output {
    pub(crate) fn note(_: impl std::fmt::Display) {}
}

/// What `encryption` needs of the engine's module of this name.
mod random {
    pub(crate) fn fill_randomly(_: &mut [u8]) -> crate::Result<()> {
        unreachable!("only the engine makes keys")
    }
}

pub mod backup;
pub mod catalog;
pub mod frames;
pub mod jobs;
pub mod requests;
pub mod salvage;
pub mod slices;
pub mod superblock;
pub mod wal;

use std::alloc::System;
use std::path::Path;

use barelog::limits;

use crate::encryption::Key;
use crate::error::{Error, KeyError, Result};

/// libFuzzer's own limit on `malloc` needs a sanitizer, and so a nightly compiler. A frame may
/// expand to 72 MiB.
#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, 160 << 20);

const SEPARATOR: &[u8] = b"<part>";

/// The parts of an input, of which there is at least one.
fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

/// Flips the bits of `field` that are set in `right`. An input holds a field that the target mends
/// as its difference from the right value: zeros make it right, and any value can still be had.
fn mend(field: &mut [u8], right: &[u8]) {
    field.iter_mut().zip(right).for_each(|(byte, right)| *byte ^= right);
}

/// Puts seeds into a target's corpus. `run` says whether an input read back with no damage, which
/// each seed must: otherwise the target would only be fuzzing a checksum.
pub fn sow(target: &str, seeds: Vec<Vec<u8>>, run: fn(&[u8]) -> bool) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    std::fs::create_dir_all(&folder).expect("the corpus can be made");
    assert!(!seeds.is_empty(), "{target} has no seed");
    for (number, seed) in seeds.iter().enumerate() {
        assert!(run(seed), "seed {number} of {target} does not read back");
        std::fs::write(folder.join(format!("seed-{number}")), seed).expect("a seed can be written");
    }
}
