//! Writes a checkpoint's catalog: its changes after the current pages, or a snapshot in their stead.

use barelog_nvme::Extent;
use barelog_segments::{Blob, PartitionId, Usage};

use super::Current;
use super::output::{Sink, Stop};
use crate::format::catalog::{Chain, PAGE, PageHeader, Record};
use crate::format::encode;
use crate::partition::Partitions;

/// All that a checkpoint changes in the catalog.
#[derive(Default)]
pub(super) struct Edits {
    /// In the order of their partitions.
    pub(super) records: Vec<Record>,
    pub(super) used: Usage,
    pub(super) released: Usage,
}

impl Edits {
    fn encode(&self) -> Vec<u8> {
        let mut stream = Vec::new();
        self.records.iter().for_each(|record| encode(&mut stream, record));
        for Extent { start, length } in self.released.extents() {
            encode(&mut stream, &Record::Release { start: start.0, length });
        }
        encode_usage(&mut stream, &self.used);
        stream
    }

    pub(super) fn apply_to(&self, usage: &mut Usage) {
        self.released.extents().for_each(|extent| usage.remove(extent));
        self.used.extents().for_each(|extent| usage.add(extent));
    }

    /// A partition as it will be, in one record.
    fn snapshot_of(&self, id: PartitionId, partitions: &Partitions) -> Option<Record> {
        let partition = partitions.get(id)?;
        let position = self.records.binary_search_by_key(&Some(id), Record::partition);
        let stored = match position.map(|position| &self.records[position]) {
            Ok(Record::Partition(_, edit)) => {
                let mut stored = partition.stored.clone().unwrap_or_default();
                stored.apply(edit.clone());
                stored
            }
            Ok(_) => return None,
            Err(_) => partition.stored.clone()?,
        };
        Some(Record::Partition(id, stored.into_edit(&partition.name)))
    }
}

fn encode_usage(stream: &mut Vec<u8>, usage: &Usage) {
    for Extent { start, length } in usage.extents() {
        encode(stream, &Record::Use { start: start.0, length });
    }
}

#[derive(Default)]
pub(super) struct CatalogWriter {
    /// The new catalog so far.
    pub(super) chain: Chain,
    pub(super) is_snapshot: bool,
    /// Records, of which those from `written` on have no page yet.
    stream: Vec<u8>,
    written: usize,
    /// What a snapshot has yet to encode. The used space comes after them.
    partitions: Option<std::vec::IntoIter<PartitionId>>,
}

impl CatalogWriter {
    pub(super) fn new(
        current: &Current,
        edits: &Edits,
        partitions: &Partitions,
        sink: &Sink,
    ) -> Self {
        let stream = edits.encode();
        // Changes take their own space, and as much again from the reserve for the next snapshot.
        let cost = 2 * Blob::space_for(&sink.storage.format, stream.len());
        let adds =
            stream.is_empty() || (current.chain.welcomes(stream.len()) && sink.can_spare(cost));
        if adds && !current.needs_snapshot {
            return Self {
                chain: current.chain.clone(),
                is_snapshot: false,
                stream,
                written: 0,
                partitions: None,
            };
        }
        let partitions = Some(partitions.ids().into_iter());
        Self {
            chain: Chain::default(),
            is_snapshot: true,
            stream: Vec::new(),
            written: 0,
            partitions,
        }
    }

    /// Writes one page.
    pub(super) fn advance(
        &mut self,
        current: &Current,
        edits: &Edits,
        partitions: &Partitions,
        sink: &mut Sink,
    ) -> Result<(), Stop> {
        while self.stream.len() - self.written < PAGE
            && let Some(ids) = &mut self.partitions
        {
            self.stream.drain(..std::mem::take(&mut self.written));
            match ids.next() {
                Some(id) => edits
                    .snapshot_of(id, partitions)
                    .iter()
                    .for_each(|record| encode(&mut self.stream, record)),
                None => {
                    let mut usage = current.usage.clone();
                    edits.apply_to(&mut usage);
                    encode_usage(&mut self.stream, &usage);
                    self.partitions = None;
                }
            }
        }
        let records = &self.stream[self.written..self.stream.len().min(self.written + PAGE)];
        if records.is_empty() {
            return Ok(());
        }
        let mut page = Vec::with_capacity(records.len() + 64);
        encode(
            &mut page,
            &PageHeader {
                previous: self.chain.pages().last().cloned(),
                snapshot: self.is_snapshot,
            },
        );
        page.extend_from_slice(records);
        let blob = sink.write_blob(&page)?;
        self.chain.push(&sink.storage.format, blob, self.is_snapshot);
        self.written += records.len();
        Err(Stop::Yield)
    }
}
