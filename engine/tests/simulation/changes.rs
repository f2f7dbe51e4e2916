//! Makes up random changes, and hands them to the core.

use std::ops::Range;
use std::time::Duration;

use barelog::polled::{Core, Partition, Token, Writer};
use barelog::{Batch, Compression, Result, Retention};

use crate::contents::{Append, BODY_FRAMING, Change, FRAMING, Payload, system_time};
use crate::workload::{Act, Life};
use crate::world::World;

impl World<'_> {
    pub fn new_payloads(&mut self, count: usize, longest: usize) -> Vec<Payload> {
        let ids = self.payloads..self.payloads + count as u64;
        self.payloads = ids.end;
        ids.map(|id| Payload { id, length: self.random.usize(..=longest) }).collect()
    }

    /// An append at the present time.
    pub fn append(&self, payloads: Vec<Payload>) -> Append {
        let encoded: usize = payloads.iter().map(|payload| payload.length + 4).sum();
        // A span of a block or more may end in up to a block of padding.
        let longest = payloads.iter().map(|payload| payload.length as u64).max().unwrap_or(0);
        let small = BODY_FRAMING.min(FRAMING + longest + FRAMING);
        let framing = if encoded < self.profile.threshold { small } else { BODY_FRAMING };
        Append { payloads, given: None, time: self.now(), dated: false, framing }
    }

    fn random_append(&mut self, act: Act) -> Append {
        let (small, large) = (self.profile.small, self.profile.large);
        let (count, longest) = match act {
            Act::Append => (1, small),
            Act::AppendMany => (self.random.usize(..12), small / 3),
            Act::AppendLarge => {
                let count = self.random.usize(1..4);
                (count, 2 * large / count)
            }
            _ => (1, if self.random.bool() { small } else { 2 * large }),
        };
        let payloads = self.new_payloads(count, longest);
        self.append(payloads)
    }

    fn random_retention(&mut self) -> Retention {
        let (mut retention, limits) = (Retention::default(), self.random.u8(..8));
        if (1..=4).contains(&limits) {
            retention = retention.max_age(Duration::from_micros(1 << self.random.u32(8..23)));
        }
        if limits >= 4 {
            retention = retention.max_bytes(self.random.u64(..1 << 18) >> self.random.u32(..12));
        }
        retention
    }
}

impl Life<'_, '_> {
    /// What an act does to a partition. Now and then it is something that must be refused.
    pub fn changes(&mut self, act: Act, partition: Partition) -> Vec<Change> {
        let Range { start: first, end } = self.core.offsets(partition).unwrap_or_default();
        let next = self.core.next_offset(partition).unwrap_or(0).max(first);
        let world = &mut *self.world;
        let (around, sets) = (first.saturating_sub(1)..next + 3, world.random.u8(..4) > 0);
        let mark = format!("mark {}", world.random.u8(..2));
        vec![match act {
            Act::Append | Act::AppendMany | Act::AppendLarge => {
                Change::Append(world.random_append(act))
            }
            Act::AppendAt => {
                let expected = if sets { next } else { world.random.u64(around) };
                return vec![Change::Expect(expected), Change::Append(world.random_append(act))];
            }
            Act::AppendDated => {
                let time = world.now() + 2000 - (1 << world.random.u32(..22));
                world.latest_date = world.latest_date.max(time);
                Change::Append(Append { time, dated: true, ..world.random_append(act) })
            }
            Act::Trim if world.random.bool() => Change::Trim(first + world.random.u64(..4)),
            Act::Trim => Change::Trim(world.random.u64(around)),
            Act::Purge => Change::Purge,
            Act::Truncate if sets => Change::Truncate(next.saturating_sub(world.random.u64(..5))),
            Act::Truncate => Change::Truncate(world.random.u64(around)),
            Act::Delete => Change::Delete,
            Act::SetPosition => {
                Change::SetPosition(mark, sets.then(|| world.random.u64(first..end + 2)))
            }
            Act::SetHold => Change::SetHold(mark, sets.then(|| world.random.u64(around))),
            Act::SetRetention => Change::SetRetention(world.random_retention()),
            Act::SetCompression => {
                let choices = [Compression::None, Compression::Lz4, Compression::Zstd];
                Change::SetCompression(choices[world.random.usize(usize::from(sets)..3)])
            }
            _ => {
                let value = Payload { id: world.random.u64(..), length: world.random.usize(..200) };
                Change::SetMetadata(vec![world.random.u8(..4)], sets.then(|| value.bytes()))
            }
        }]
    }
}

/// Submits one partition's changes, by the call that is made for them if there is one.
pub fn submit(core: &mut Core, writer: Writer, changes: &mut [Change]) -> Result<Token> {
    let token = match &*changes {
        [Change::Append(Append { payloads, dated: false, .. })] => {
            match &payloads.iter().map(|payload| payload.bytes()).collect::<Vec<_>>()[..] {
                [record] => core.append(&writer, record),
                records => core.append_many(&writer, records),
            }
        }
        &[Change::Trim(before)] => core.trim(&writer, before),
        &[Change::Truncate(from)] => core.truncate(&writer, from),
        [Change::SetMetadata(key, Some(value))] => core.set_metadata(&writer, key, value),
        [Change::SetMetadata(key, None)] => core.remove_metadata(&writer, key),
        [Change::Delete] => core.delete(&writer),
        _ => core.submit(
            changes.iter().fold(&mut Batch::new(), |batch, change| add(batch, writer, change)),
        ),
    }?;
    if let Some(Change::Append(append)) = changes.last_mut() {
        append.given = Some(token.offset());
    }
    Ok(token)
}

pub fn add<'a>(batch: &'a mut Batch, writer: Writer, change: &Change) -> &'a mut Batch {
    match *change {
        Change::Append(Append { ref payloads, time, dated, .. }) => {
            if dated {
                batch.timestamp(system_time(time));
            }
            payloads.iter().fold(batch, |batch, payload| batch.append(writer, &payload.bytes()))
        }
        Change::Expect(next) => batch.expect(writer, next),
        Change::Trim(before) => batch.trim(writer, before),
        Change::Purge => batch.purge(writer),
        Change::Truncate(from) => batch.truncate(writer, from),
        Change::Delete => batch.delete(writer),
        Change::SetMetadata(ref key, Some(ref value)) => batch.set_metadata(writer, key, value),
        Change::SetMetadata(ref key, None) => batch.remove_metadata(writer, key),
        Change::SetPosition(ref name, Some(offset)) => batch.set_position(writer, name, offset),
        Change::SetPosition(ref name, None) => batch.remove_position(writer, name),
        Change::SetHold(ref name, Some(offset)) => batch.set_hold(writer, name, offset),
        Change::SetHold(ref name, None) => batch.remove_hold(writer, name),
        Change::SetRetention(retention) => batch.set_retention(writer, retention),
        Change::SetCompression(compression) => batch.set_compression(writer, compression),
        Change::Create(_) | Change::Expire(_) | Change::Install(_) => {
            unreachable!("no batch holds {change:?}")
        }
    }
}
