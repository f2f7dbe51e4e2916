//! Submits the changes that retention asks for, as a caller would.

use std::time::Duration;

use super::Core;
use crate::change::Change;
use crate::metadata::offset_value;
use crate::read::Reader;
use crate::retention::Expiry;
use crate::{Batch, Result};

impl Core {
    pub(super) fn sweep_due(&self) -> Option<Duration> {
        self.sweeps.due(&self.partitions, &self.storage, self.checkpoints.published())
    }

    /// Takes one step of the sweep that is running or due.
    pub(super) fn sweep(&mut self) {
        let (published, mut begun) = (self.checkpoints.published(), false);
        loop {
            let Self { reads, partitions, writes, storage, sweeps, events, open, .. } = self;
            let mut reader = Reader { reads, partitions, writes, storage, open: *open };
            if !std::mem::replace(&mut begun, true) {
                sweeps.begin_step(&reader, published);
            }
            let Some(expiry) = sweeps.next_expiry(&mut reader, published, events) else { return };
            if let Err(error) = self.expire(expiry) {
                self.sweeps.refused(&error);
            }
        }
    }

    /// The trim goes by itself, since a full store takes it and may refuse the samples.
    fn expire(&mut self, Expiry { partition: id, before, samples }: Expiry) -> Result<()> {
        let writer = self.writer(self.handle(id))?;
        if let Some(before) = before {
            drop(self.trim(&writer, before.0)?);
            tracing::debug!(partition = ?self.partitions[id].name, before = before.0, "retention trims");
        }
        let mut batch = Batch::new();
        for (key, offset) in &samples {
            batch.change(
                &writer,
                &Change::SetMetadata { key, value: offset.map(offset_value).as_deref() },
            );
        }
        self.submit(&mut batch).map(drop)
    }
}
