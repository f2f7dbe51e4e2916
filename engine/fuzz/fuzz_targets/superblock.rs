#![no_main]

use barelog_fuzz::superblock::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("superblock", seeds(), run), |input: &[u8]| {
    run(input);
});
