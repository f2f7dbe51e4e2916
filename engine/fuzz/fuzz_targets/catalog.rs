#![no_main]

use barelog_fuzz::catalog::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("catalog", seeds(), run), |input: &[u8]| {
    run(input);
});
