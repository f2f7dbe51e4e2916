//! What many quiet partitions cost the device: each gets twenty records over 50 checkpoints.

use std::path::Path;

use anyhow::Result;
use barelog::Options;
use barelog::polled::Core;

use crate::data::Noise;
use crate::engines::admit;

const RECORD_BYTES: usize = 256;
const RECORDS_EACH: usize = 20;
const CHECKPOINTS: usize = 50;
const APPENDS_A_POLL: usize = 1024;

/// Makes a store with the default options, and gives each partition a record in turn.
pub(super) fn device_bytes_per_user_byte(path: &Path, partitions: usize) -> Result<f64> {
    let mut core = Core::create(path, Options::default())?;
    let make = |index| admit(&mut core, |core| core.partition(&format!("topic-{index}")));
    let partitions = (0..partitions).map(make).collect::<Result<Vec<_>>>()?;
    let (noise, records) = (Noise::new(RECORD_BYTES), partitions.len() * RECORDS_EACH);
    let mut payloads = noise.payloads();
    for round in 0..CHECKPOINTS {
        for index in records * round / CHECKPOINTS..records * (round + 1) / CHECKPOINTS {
            let writer = core.writer(partitions[index % partitions.len()])?;
            let record = payloads.take();
            // If the append fails, so does the checkpoint.
            let _token = admit(&mut core, |core| core.append(&writer, record))?;
            if index % APPENDS_A_POLL == 0 {
                core.poll();
            }
        }
        let checkpoint = admit(&mut core, |core| core.checkpoint())?;
        core.wait_for(&checkpoint)?;
    }
    Ok(core.metrics().device_bytes_written as f64 / (records * RECORD_BYTES) as f64)
}
