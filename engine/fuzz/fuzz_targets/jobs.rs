#![no_main]

use barelog_fuzz::jobs::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("jobs", seeds(), run), |input: &[u8]| {
    run(input);
});
