#![no_main]

use barelog_fuzz::frames::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("frames", seeds(), run), |input: &[u8]| {
    run(input);
});
