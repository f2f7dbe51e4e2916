//! A store that is written for ever: ten times a cap, with a retention of half the cap.
//!
//! One thread appends as fast as the store admits, and waits when it is busy. Any other answer,
//! from an append or from its token, counts as a refusal. The same load runs with no cap, to show
//! how far a file grows when only retention holds it back. A file never shrinks, so its last length
//! is its greatest.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use barelog::{Options, Retention, Store, Token};
use serde::{Deserialize, Serialize};

use crate::child;
use crate::report::{claim, figure, mib};
use crate::workload::{MIB, RECORD};

const CAP: u64 = 256 * MIB;
const TOKENS_IN_FLIGHT: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Load {
    path: PathBuf,
    length: usize,
    capped: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    file: u64,
    refused: u64,
}

pub(crate) fn measure(folder: &Path) -> Result<()> {
    for length in [RECORD, MIB as usize] {
        println!("retention of {} MiB, records of {length} bytes", CAP / 2 / MIB);
        let run = |capped| {
            let path = folder.join("retention");
            let found = child::run("Retention", Load { path: path.clone(), length, capped })?;
            std::fs::remove_file(path)?;
            anyhow::Ok::<Outcome>(found)
        };
        let (capped, free) = (run(true)?, run(false)?);
        claim("file with a cap, MiB", mib(capped.file), mib(CAP));
        claim("appends refused", (capped.refused + free.refused) as f64, 0.0);
        figure("file with no cap, MiB", mib(free.file));
    }
    Ok(())
}

impl Load {
    pub(crate) fn run(&self) -> Result<Outcome> {
        let options = Options::default();
        let options = if self.capped { options.max_size(CAP) } else { options };
        let store = Store::create(&self.path, options)?;
        let log = store.partition("log")?;
        let mut writer = log.writer();
        writer.set_retention(Retention::default().max_bytes(CAP / 2))?.wait()?;

        let mut record = vec![0; self.length];
        fastrand::fill(&mut record);
        let is_refused =
            |token: barelog::Result<Token>| token.and_then(|token| token.wait()).is_err();
        let (mut tokens, mut refused) = (VecDeque::new(), 0);
        for _ in 0..10 * CAP / self.length as u64 {
            tokens.push_back(writer.append(&record));
            if tokens.len() > TOKENS_IN_FLIGHT {
                refused += u64::from(tokens.pop_front().is_some_and(is_refused));
            }
        }
        refused += tokens.into_iter().map(is_refused).map(u64::from).sum::<u64>();

        let kept = log.offsets()?;
        let bytes = (kept.end - kept.start) * self.length as u64;
        // The limit counts framing too.
        ensure!(bytes >= CAP / 2 / 10 * 9, "retention has kept only {bytes} bytes");
        store.close()?;
        Ok(Outcome { file: self.path.metadata()?.len(), refused })
    }
}
