#![no_main]

use barelog_fuzz::requests::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("requests", seeds(), run), |input: &[u8]| {
    run(input);
});
