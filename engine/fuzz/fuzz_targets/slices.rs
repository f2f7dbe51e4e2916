#![no_main]

use barelog_fuzz::slices::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("slices", seeds(), run), |input: &[u8]| {
    run(input);
});
