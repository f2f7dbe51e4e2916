//! How partitions come to be: by creation, or by an install in the place of another.

use barelog_segments::Offset;

use super::{Core, Partition, State, Token, Writer};
use crate::change::Change;
use crate::limits::MAX_PARTITIONS;
use crate::write::Step;
use crate::{Error, Resource, Result};

/// New contents for a partition, which nobody sees until [`Core::commit_install`].
///
/// If it is neither committed nor [discarded](Core::discard_install), the next open discards it.
#[derive(Debug)]
#[must_use = "it holds its space until it is committed or discarded"]
pub struct Install {
    old: Partition,
    new: Partition,
}

impl Install {
    /// The partition to fill. Once the install is committed, it is the one that has the name.
    pub fn partition(&self) -> Partition {
        self.new
    }
}

impl Core {
    /// The partition of this name, which is made if there is none. A new one is durable with its
    /// first change at the latest. A read-only core makes none.
    pub fn partition(&mut self, name: &str) -> Result<Partition> {
        self.check_process()?;
        match self.partitions.find(name) {
            Some(id) if !self.partitions[id].head.deleted => Ok(self.handle(id)),
            None if self.state == State::ReadOnly => Err(Error::NoSuchPartition(name.into())),
            _ => self.create_partition(name, 0).map(|(partition, _)| partition),
        }
    }

    /// Makes a partition whose first record will have `first_offset`. None may have the name.
    pub fn create_partition(
        &mut self,
        name: &str,
        first_offset: u64,
    ) -> Result<(Partition, Token)> {
        self.check_writable()?;
        match self.partitions.find(name).map(|id| self.partitions[id].head) {
            Some(head) if head.deleted => return Err(Error::Busy(Resource::Partition)),
            Some(_) => return Err(Error::PartitionExists(name.into())),
            None => {}
        }
        let count = self.partitions.named().len() + 1;
        Error::check_size("the number of partitions", count, MAX_PARTITIONS)?;
        let id = self.partitions.next_id;
        self.partitions.insert(id, name, None).map_err(|_| Error::Full)?;
        self.begin(self.handle(id), Change::Create { name }, first_offset)
    }

    /// Begins to replace all that a partition holds, as [`Writer::install`](crate::Writer::install)
    /// does. The first record of the new contents will have `first_offset`.
    pub fn begin_install(&mut self, partition: Partition, first_offset: u64) -> Result<Install> {
        let old =
            Some(self.resolve(partition)?).filter(|old| !old.head.deleted && !old.head.staged);
        let (name, id) = (old.ok_or(Error::StaleHandle)?.name.clone(), self.partitions.next_id);
        self.partitions.stage(id, &name).map_err(|_| Error::Full)?;
        let (new, _) = self.begin(self.handle(id), Change::Stage { name: &name }, first_offset)?;
        Ok(Install { old: partition, new })
    }

    /// Puts the new contents in the place of the old, all at once. `writer` is the one that filled
    /// them: if anything that it submitted is not stored, neither is the install.
    ///
    /// If this call fails the install can be committed again, or discarded.
    pub fn commit_install(&mut self, install: &Install, writer: &Writer) -> Result<Token> {
        // The old contents may be an earlier install's, which was refused and never got the name.
        if writer.partition != install.new || self.resolve(install.old)?.head.staged {
            return Err(Error::StaleHandle);
        }
        let delete = Step::of(self.writer(install.old)?, Change::Delete);
        let token = self.submit_steps(&mut [delete, Step::of(*writer, Change::Install)])?;
        self.partitions[install.old.id].head.replaced = true;
        self.partitions.left_staged.push(install.new.id);
        tracing::debug!(partition = ?self.partitions[install.new.id].name, "an install is committed");
        Ok(token)
    }

    /// Drops an install's contents, unless it is committed. The partition stays as it is.
    pub fn discard_install(&mut self, install: Install) {
        if self.resolve(install.new).is_ok() {
            self.partitions.left_staged.push(install.new.id);
            self.discard_left_staged();
        }
    }

    /// Submits the first changes of a partition that was just added, or takes it out again.
    fn begin(
        &mut self,
        partition: Partition,
        first: Change,
        first_offset: u64,
    ) -> Result<(Partition, Token)> {
        let writer = Writer { partition, failures: 0 };
        let mut steps = [first, Change::Trim { before: Offset(first_offset) }]
            .map(|change| Step::of(writer, change));
        let count = if first_offset == 0 { 1 } else { 2 };
        let submitted = self.submit_steps(&mut steps[..count]);
        let token = submitted.inspect_err(|_| self.partitions.remove(partition.id))?;
        Ok((partition, Token { offsets: first_offset..first_offset, ..token }))
    }

    /// Deletes the staged partitions that will never get their names. One whose commit is in flight
    /// may yet turn out to be such.
    pub(super) fn discard_left_staged(&mut self) {
        let mut left = std::mem::take(&mut self.partitions.left_staged);
        left.retain(|&id| {
            let staged = self
                .partitions
                .get(id)
                .filter(|found| found.durable.staged && !found.durable.deleted);
            let Some(head) = staged.map(|found| found.head) else { return false };
            if head.staged && !head.deleted {
                // If the store is busy, a later poll tries again.
                let _ = self.writer(self.handle(id)).and_then(|writer| self.delete(&writer));
            }
            true
        });
        self.partitions.left_staged = left;
    }
}
