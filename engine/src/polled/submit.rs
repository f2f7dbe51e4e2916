//! The calls that change a store. None waits: each returns a token, or [`Error::Busy`].

use barelog_nvme::Buffer;
use barelog_segments::Offset;

use super::{Core, Partition, Token, Writer};
use crate::limits::MAX_PARTITIONS;
use crate::write::{Admission, Loan, Operation, Share, Step};
use crate::{Batch, Error, Resource, Result};

impl Core {
    /// The partition of this name, which is made if there is none. A new one is durable with its
    /// first change at the latest. A read-only core makes none.
    pub fn partition(&mut self, name: &str) -> Result<Partition> {
        match self.partitions.find(name) {
            Some(id) if self.partitions[id].head.deleted => {
                self.check_writable().and(Err(Error::Busy(Resource::Partition)))
            }
            Some(id) => Ok(self.handle(id)),
            None if self.state == super::State::ReadOnly => {
                Err(Error::NoSuchPartition(name.into()))
            }
            None => {
                Error::check_size(
                    "the number of partitions",
                    self.partitions.named().len() + 1,
                    MAX_PARTITIONS,
                )?;
                let partition = self.handle(self.partitions.next_id);
                self.partitions.insert(partition.id, name, None).map_err(|_| Error::Full)?;
                let created =
                    self.submit_one(&Writer { partition, failures: 0 }, Operation::Create(name));
                created.map(|_| partition).inspect_err(|_| self.partitions.remove(partition.id))
            }
        }
    }

    /// A writer for a partition. Its first record gets [`next_offset`](Self::next_offset).
    pub fn writer(&self, partition: Partition) -> Result<Writer> {
        Ok(Writer { partition, failures: self.resolve(partition)?.order.failures })
    }

    /// Appends a record.
    pub fn append(&mut self, writer: &Writer, record: &[u8]) -> Result<Token> {
        self.admit([writer], |admission| admission.append(writer, record))
    }

    /// Appends records that are stored together or not at all.
    pub fn append_many(&mut self, writer: &Writer, records: &[impl AsRef<[u8]>]) -> Result<Token> {
        self.submit_one(writer, Operation::Append(Share::of(&records)))
    }

    /// Drops the records before `offset`, which becomes the first that is kept. If it lies past
    /// the end, it is also the next to be given out.
    pub fn trim(&mut self, writer: &Writer, offset: u64) -> Result<Token> {
        self.submit_one(writer, Operation::Trim(Offset(offset)))
    }

    /// Drops the records from `offset` on. Their offsets are given out again.
    pub fn truncate(&mut self, writer: &Writer, offset: u64) -> Result<Token> {
        self.submit_one(writer, Operation::Truncate(Offset(offset)))
    }

    /// Drops the partition. A new one of its name starts at 0, and its old handles are refused.
    pub fn delete(&mut self, writer: &Writer) -> Result<Token> {
        self.submit_one(writer, Operation::Delete)
    }

    /// Sets a key of the partition's metadata, in order with its records.
    pub fn set_metadata(&mut self, writer: &Writer, key: &[u8], value: &[u8]) -> Result<Token> {
        self.submit_one(writer, Operation::SetMetadata(key, Some(value)))
    }

    /// Removes a key of the partition's metadata, in order with its records.
    pub fn remove_metadata(&mut self, writer: &Writer, key: &[u8]) -> Result<Token> {
        self.submit_one(writer, Operation::SetMetadata(key, None))
    }

    /// Submits a batch, and notes in it the offsets that its records get.
    pub fn submit(&mut self, batch: &mut Batch) -> Result<Token> {
        batch.submit_with(|steps| self.submit_steps(steps))
    }

    /// Asks for a checkpoint that covers all that was submitted so far.
    pub fn checkpoint(&mut self) -> Result<Token> {
        self.check_writable()?;
        Ok(self.checkpoints.request(&self.writes, false))
    }

    fn submit_one(&mut self, writer: &Writer, operation: Operation) -> Result<Token> {
        self.submit_steps(&mut [Step::new(*writer, operation)])
    }

    pub(crate) fn submit_steps(&mut self, steps: &mut [Step]) -> Result<Token> {
        self.check_writers(steps.iter().map(|step| &step.writer))?;
        self.admit([], |admission| admission.submit(steps))
    }

    /// A buffer for the step's body, if it is a large append.
    pub(crate) fn body_buffer(&mut self, step: &Step) -> Result<Option<(Buffer, Loan)>> {
        self.admit([&step.writer], |admission| admission.body_buffer(step))
    }

    fn check_writers<'a>(&self, writers: impl IntoIterator<Item = &'a Writer>) -> Result<()> {
        self.check_writable()?;
        let ours = writers.into_iter().all(|writer| writer.partition.open == self.open.0);
        if ours { Ok(()) } else { Err(Error::StaleHandle) }
    }

    fn admit<'a, T>(
        &mut self,
        writers: impl IntoIterator<Item = &'a Writer>,
        admit: impl FnOnce(Admission) -> Result<T>,
    ) -> Result<T> {
        self.check_writers(writers)?;
        let Self { writes, partitions, storage, .. } = self;
        admit(Admission { writes, partitions, storage }).map_err(|error| match error {
            Error::Busy(resource) => self.relieve(resource),
            other => other,
        })
    }

    /// Sets off what will bring a resource back, and returns the caller's answer.
    #[cold]
    fn relieve(&mut self, resource: Resource) -> Error {
        let Self { writes, partitions, storage, checkpoints, .. } = self;
        let comes_by_itself = match resource {
            Resource::Partition => true,
            Resource::Space => storage.wants_to_grow() || storage.has_retired(),
            Resource::Memory => !writes.waves.is_empty(),
            Resource::RetainedCapacity | Resource::Wal => false,
        };
        if comes_by_itself {
            return Error::Busy(resource);
        }
        let settled = writes.is_idle() && checkpoints.is_idle() && !partitions.has_changes();
        if resource == Resource::Space && settled && !writes.budget.holds_space() {
            return Error::Full;
        }
        checkpoints.urge().err().unwrap_or(Error::Busy(resource))
    }
}
