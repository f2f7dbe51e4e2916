#![no_main]

use barelog_fuzz::salvage::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("salvage", seeds(), run), |input: &[u8]| {
    run(input);
});
