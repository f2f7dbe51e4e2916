#![no_main]

use barelog_fuzz::backup::{run, seeds};

libfuzzer_sys::fuzz_target!(init: barelog_fuzz::sow("backup", seeds(), run), |input: &[u8]| {
    run(input);
});
