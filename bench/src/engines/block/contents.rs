//! What a job's blocks hold, and the check of those that it reads.

use anyhow::{Result, ensure};
use barelog_nvme::Address;

use super::buffers::label;
use super::stamp::{self, Author, SECTOR};
use crate::job::Job;
use crate::target::MARK;

pub(super) struct Contents<'a> {
    job: &'a Job,
    /// `None` if no job on the target verifies.
    author: Option<Author>,
    /// Room for the pattern that a read should find.
    expected: Vec<u8>,
}

impl<'a> Contents<'a> {
    pub(super) fn new(job: &'a Job, stamps: bool) -> Self {
        Self { job, author: stamps.then_some(Author::Job), expected: Vec::new() }
    }

    /// Makes a buffer of noise into the block for this address.
    #[inline]
    pub(super) fn put(&self, block: &mut [u8], address: Address) {
        if let Some(pattern) = &self.job.verify_pattern {
            pattern.fill(block, address.0);
        }
        if self.job.bare_pattern().is_none() {
            label(block, address, self.author);
        }
    }

    /// Fails unless each sector is as one of the `authors` wrote it.
    pub(super) fn check(&mut self, block: &[u8], start: Address, authors: &[Author]) -> Result<()> {
        let Some(pattern) = &self.job.verify_pattern else {
            return stamp::check(block, start, authors);
        };
        self.expected.resize(block.len(), 0);
        pattern.fill(&mut self.expected, start.0);
        let is_bare = self.job.bare_pattern().is_some();
        let sectors = block.chunks_exact(SECTOR).zip(self.expected.chunks_exact(SECTOR));
        for (address, (sector, expected)) in (start.0..).step_by(SECTOR).zip(sectors) {
            let between = MARK.len()..stamp::STAMP;
            let is_by = |&author: &Author| match author {
                Author::Job if is_bare => sector == expected,
                Author::Job if sector[between.clone()] != expected[between.clone()] => false,
                _ => stamp::is_intact(sector, address, author),
            };
            ensure!(
                authors.iter().any(is_by),
                "verify failed: the sector at byte {address} does not hold the verify_pattern"
            );
        }
        Ok(())
    }
}
