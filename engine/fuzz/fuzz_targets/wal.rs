#![no_main]

use barelog_fuzz::wal::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("wal", seeds(), run), |input: &[u8]| {
    run(input);
});
