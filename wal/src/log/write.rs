//! Writes groups to the ring, and proves them in order.

use barelog_nvme::{Command, IoError, Priority, Proof, Queue};
use zerocopy::IntoBytes;

use super::Log;
use crate::group::{Forming, InFlight};
use crate::header::Header;
use crate::sizes::{HEADER, map_length};
use crate::{Group, echo, map};

impl Log {
    /// Whether the pipeline has room for the next group, and that is worth writing. If `more` gives
    /// a length, that many bytes would join it first.
    #[inline]
    pub fn can_write(&self, more: Option<&dyn Fn() -> usize>) -> bool {
        let group = self.forming.front();
        let ripe = || {
            let length = group.map_or(0, |group| group.cost.entry_bytes);
            group.is_some_and(|group| group.closed || !group.bodies.is_empty())
                || length >= self.pipeline.overlap_from
                || more.is_some_and(|more| length + more() >= self.pipeline.overlap_from)
        };
        (group.is_some() || more.is_some())
            && (self.in_flight.is_empty()
                || (self.in_flight.len() < self.pipeline.depth
                    && self.in_flight.iter().all(|earlier| earlier.failure.is_none())
                    && ripe()))
    }

    /// Submits the next group, if there is one. Its completions carry `tag`, and need no attention.
    pub fn write(&mut self, queue: &mut Queue, tag: u64) {
        let Some(Forming { mut buffer, cost, starts, bodies, pack, .. }) = self.forming.pop_front()
        else {
            return;
        };
        let (extent, filled) = (self.ring.extent_of(cost.entry_bytes), HEADER + cost.entry_bytes);
        buffer.truncate(extent.0 as usize);
        buffer[filled..].fill(0);
        let (start, watermark) = (self.written, self.proven.sequence);
        let (entries, rest) = buffer[HEADER..].split_at_mut(cost.entry_bytes);
        let (padding, map) =
            rest.split_at_mut(rest.len() - map_length(self.ring.block_size, filled));
        let starts = self.starts.drain(..starts);
        let checksums = map::write(&self.ring, (self.open, start), entries, starts, map);
        let (entries, echoed) =
            ((entries.len(), checksums), echo::write(&mut self.echoes, padding));
        let header = Header::new(&self.ring, self.open, start, watermark, entries, echoed);
        buffer[..HEADER].copy_from_slice(header.as_bytes());
        self.written = header.end(&self.ring);
        self.promised -= extent;
        (self.last_extent, self.last_body_work) = (buffer.len(), cost.body_work);
        self.needs_seal = cost.entry_bytes > 0 || watermark < start.sequence;

        let bytes = buffer.freeze();
        let entries = bytes.slice(HEADER..filled);
        let barrier = queue.barrier(Priority::Urgent);
        let write = Command::write_extents(self.ring.extents(start.position, extent.0), bytes);
        // Bodies need a flush in any case, and that covers a plain write too.
        let has_bodies = !bodies.is_empty() || pack.is_some();
        if let Some(pack) = pack {
            queue.submit(pack.under(&barrier).tag(tag));
        }
        let write = if has_bodies { write } else { write.durable() };
        queue.submit(write.under(&barrier).tag(tag));

        self.in_flight.push_back(InFlight {
            group: Group { start, end: self.written, watermark, entries },
            awaited: Some(barrier),
            bodies,
            has_bodies,
            proofs: has_bodies.then(|| self.spare_proofs.pop()).flatten().unwrap_or_default(),
            failure: None,
        });
    }

    /// The next group, once it and all before it are durable. The proofs of its bodies are added
    /// to `proofs`. After an error the log is of no more use.
    pub fn prove(
        &mut self,
        queue: &mut Queue,
        proofs: &mut Vec<Proof>,
    ) -> Result<Option<Group>, IoError> {
        self.in_flight.iter_mut().for_each(|group| group.prove(queue));
        if let Some(error) = self.in_flight.front().and_then(|first| first.failure) {
            return Err(error);
        }
        let Some(mut first) = self.in_flight.pop_front_if(|first| first.awaited.is_none()) else {
            return Ok(None);
        };
        if first.has_bodies {
            proofs.append(&mut first.proofs);
            self.spare_proofs.push(first.proofs);
            self.spare_barriers.extend((first.bodies.capacity() > 0).then_some(first.bodies));
        }
        self.proven = first.group.end;
        Ok(Some(first.group))
    }
}
