//! Runs one of the block layer's conformance checks, which fail by panicking.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use barelog_conformance::{Check, Target};

use super::drive::Drive;

pub(super) fn run(check: &Check, drive: &Drive) -> Result<()> {
    // The first panic is the cause. It may be on a thread that the check started.
    let cause = Arc::new(OnceLock::new());
    let (first, usual_hook) = (Arc::clone(&cause), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        first.get_or_init(|| {
            // The folders of a source file would name the machine that built the program.
            let place = panic.location().map(|place| {
                format!(" ({}:{})", place.file().rsplit('/').next().unwrap_or(""), place.line())
            });
            let message = panic.payload_as_str().unwrap_or("it panicked");
            let words: Vec<_> = message.split('\n').map(str::trim).collect();
            words.join(" ") + &place.unwrap_or_default()
        });
    }));
    let target = Target::At(drive.locator.clone(), drive.io);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| (check.run)(&target)));
    panic::set_hook(usual_hook);
    outcome.map_err(|_| anyhow!(cause.get().cloned().unwrap_or_default()))
}
