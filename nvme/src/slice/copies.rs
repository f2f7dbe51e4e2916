//! Reads and writes the two copies of the slice table, so that one is always intact.

use std::io;

use super::table::{COPY_LENGTH, Found, Slice, Table};
use crate::{Address, Command, IoError, OpenError, Priority, Queue, SliceError};

/// Those of a store's superblock, which a table takes the place of.
const PLACES: [Address; 2] = [Address(0), Address(COPY_LENGTH as u64)];
/// A reader takes no lock on the table, so it may meet a write of one copy and then of the other.
const READS: usize = 3;

/// What a device has in the places of the two copies.
#[derive(Debug)]
pub struct Copies([Found; 2]);

/// Why a copy was not written.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum WriteError {
    /// There was no memory for it.
    Memory(#[from] io::Error),
    /// The device failed.
    Io(#[from] IoError),
}

/// Fails if the device has a slice table, be it damaged or of a newer format.
pub fn refuse_sliced(queue: &mut Queue) -> Result<(), OpenError> {
    match Copies::read(queue)?.slices() {
        Err(SliceError::NotSliced) => Ok(()),
        found => Err(OpenError::slice(queue.name(), found.err().unwrap_or(SliceError::Sliced))),
    }
}

fn read_copy(queue: &mut Queue, address: Address) -> io::Result<Found> {
    if address.0 + COPY_LENGTH as u64 > queue.geometry().size {
        return Ok(Found::Foreign);
    }
    let buffer = queue.pool(0).take_past_limit(COPY_LENGTH)?;
    let bytes = queue.run(Command::read(address, buffer)).map_err(io::Error::other)?;
    Ok(bytes.map_or(Found::Foreign, |bytes| Table::decode(address, &bytes)))
}

/// Durably writes the copy that `fill` makes.
fn write_copy(
    queue: &mut Queue,
    address: Address,
    fill: impl FnOnce(&mut [u8]),
) -> Result<(), WriteError> {
    let mut buffer = queue.pool(0).take_past_limit(COPY_LENGTH)?;
    fill(&mut buffer);
    let barrier = queue.barrier(Priority::Normal);
    queue.submit(Command::write(address, buffer).durable().under(&barrier));
    let proof = queue.wait_for_proof(barrier);
    queue.discard_completions();
    Ok(proof.map(drop)?)
}

impl Copies {
    /// Reads both copies. One that cannot be read counts as damaged if the other is a table.
    pub fn read(queue: &mut Queue) -> Result<Self, OpenError> {
        let mut copies = Self::read_once(queue)?;
        for _ in 1..READS {
            if copies.slices() == Err(SliceError::Damaged) {
                copies = Self::read_once(queue)?;
            }
        }
        Ok(copies)
    }

    fn read_once(queue: &mut Queue) -> Result<Self, OpenError> {
        match PLACES.map(|address| read_copy(queue, address)) {
            [Ok(first), Ok(second)] => Ok(Self([first, second])),
            [Ok(first), Err(_)] if first != Found::Foreign => Ok(Self([first, Found::Damaged])),
            [Err(_), Ok(second)] if second != Found::Foreign => Ok(Self([Found::Damaged, second])),
            [Err(error), _] | [_, Err(error)] => {
                Err(OpenError::system(format!("look for slices on {:?}", queue.name()), error))
            }
        }
    }

    fn tables(&self) -> [Option<&Table>; 2] {
        self.0
            .each_ref()
            .map(|found| if let Found::Valid(table) = found { Some(table) } else { None })
    }

    fn current(&self) -> Option<&Table> {
        self.tables().into_iter().flatten().max_by_key(|table| table.sequence)
    }

    /// The slices of the newest intact copy.
    pub fn slices(&self) -> Result<&[Slice], SliceError> {
        if let [Found::Newer(version), _] | [_, Found::Newer(version)] = self.0 {
            return Err(SliceError::NewerFormat(version));
        }
        match self.current() {
            Some(table) => Ok(&table.slices),
            None if self.0.contains(&Found::Damaged) => Err(SliceError::Damaged),
            None => Err(SliceError::NotSliced),
        }
    }

    /// Whether both copies are intact.
    pub(super) fn are_intact(&self) -> bool {
        self.tables().iter().all(Option::is_some)
    }

    /// Whether both copies have the same slices. The older was proven before the newer was written,
    /// so neither a power cut nor the loss of one copy can then bring other slices back.
    pub fn agree(&self) -> bool {
        matches!(self.tables(), [Some(one), Some(other)] if one.slices == other.slices)
    }

    /// The copies, in the order in which they may be overwritten. The one to rely on comes last. Of
    /// two intact ones that is the older, since only a cache may have the newer.
    fn order(&self) -> [usize; 2] {
        match self.tables() {
            [Some(one), Some(other)] if one.sequence < other.sequence => [1, 0],
            [Some(_), None] => [1, 0],
            _ => [0, 1],
        }
    }

    /// Makes these the device's slices. After a crash or a failure it has the old ones or the new.
    /// The queue must hold the table's lock.
    pub fn publish(&mut self, queue: &mut Queue, slices: Vec<Slice>) -> Result<(), WriteError> {
        for index in self.order() {
            let sequence = self.current().map_or(1, Table::next_sequence);
            let table = Table { sequence, slices: slices.clone() };
            write_copy(queue, PLACES[index], |copy| table.encode(PLACES[index], copy))?;
            self.0[index] = Found::Valid(table);
        }
        Ok(())
    }

    /// Writes zeros over both copies. They must agree on an empty table, so that a crash in between
    /// brings no slice back.
    pub fn erase(self, queue: &mut Queue) -> Result<(), WriteError> {
        PLACES.into_iter().try_for_each(|address| write_copy(queue, address, |copy| copy.fill(0)))
    }
}
