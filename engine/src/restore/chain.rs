//! A full backup and the incremental ones after it, read as one.

use std::collections::BTreeMap;
use std::ops::Range;

use barelog_nvme::Queue;
use barelog_segments::{LOST, Offset, Records};

use crate::backup::items::{Item, Visit};
use crate::backup::manifest::{self, Manifest, payload_of};
use crate::metadata::COMPRESSION;
use crate::{BackupError, BackupInfo, Device, Error, Key, Options, Progress, Result};

struct Link {
    queue: Queue,
    manifest: Manifest,
    /// By partition, the records that the restored store gets from this backup.
    wanted: BTreeMap<Box<str>, Range<Offset>>,
}

/// Backups that are checked whole, oldest first.
pub(super) struct Chain {
    links: Vec<Link>,
    key: Option<Key>,
}

impl Chain {
    /// Reads every backup. They may come in any order.
    pub(super) fn open(
        backups: Vec<Device>,
        options: &Options,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let (options, are_several) = (options.clone().read_only(true), backups.len() > 1);
        let mut unordered = Vec::new();
        for backup in backups {
            let mut queue = backup.open(&options)?;
            let read = manifest::read(&mut queue, options.key.as_ref(), None, progress);
            let manifest = read
                .map_err(|error| if are_several { error.in_backup(queue.name()) } else { error })?;
            unordered.push(Link { queue, manifest, wanted: BTreeMap::new() });
        }
        let mut chain = Self { links: in_order(unordered)?, key: options.key };
        chain.choose_records()?;
        Ok(chain)
    }

    /// Takes each record that the newest backup lists from the newest backup that holds it.
    fn choose_records(&mut self) -> Result<()> {
        let (newest, bases) = self.links.split_last_mut().ok_or(BackupError::NotAChain)?;
        for (name, listed) in &newest.manifest.partitions {
            newest.wanted.insert(name.clone(), listed.held.clone());
            let (mut missing, mut bases) =
                (listed.first_offset..listed.held.start, bases.iter_mut().rev());
            while !missing.is_empty() {
                let base = bases.next().ok_or(BackupError::NotAChain)?;
                let found = base
                    .manifest
                    .partitions
                    .get(name)
                    .filter(|it| it.id == listed.id && it.held.end >= missing.end);
                let start = found
                    .ok_or(BackupError::NotAChain)?
                    .held
                    .start
                    .clamp(missing.start, missing.end);
                base.wanted.insert(name.clone(), start..missing.end);
                missing.end = start;
            }
        }
        Ok(())
    }

    fn newest(&self) -> &Manifest {
        &self.links[self.links.len() - 1].manifest
    }

    /// What the newest backup says of the store.
    pub(super) fn info(&self) -> &BackupInfo {
        &self.newest().info
    }

    /// A store needs at least this many bytes for the records, as far as the backups tell.
    pub(super) fn least_space(&self) -> u64 {
        let plain = self.newest().partitions.values().filter(|listed| listed.compression.is_none());
        plain.map(|listed| listed.length).sum()
    }

    /// Gives `put` the items of the store, and returns what they hold.
    pub(super) fn feed(
        &mut self,
        put: &mut Visit,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<BackupInfo> {
        let mut info = BackupInfo { records: 0, bytes: 0, base_time: None, ..self.info().clone() };
        for (name, listed) in &self.newest().partitions {
            put(Item::Partition { name, first_offset: listed.first_offset }, &[], 0)?;
            if let Some(value) = &listed.compression {
                put(Item::Metadata { key: COMPRESSION, value }, &[], 0)?;
            }
        }
        let count = self.links.len();
        for (number, Link { queue, manifest, wanted }) in (1..).zip(&mut self.links) {
            // The offset of the next record in the backup, and those that are wanted.
            let (mut next, mut offsets) = (Offset(0), None);
            let mut visit = |item: Item, records: &[u8], payload| match item {
                Item::Partition { name, first_offset: from }
                | Item::Continued { name, from, .. } => {
                    (next, offsets) = (from, wanted.get(name));
                    offsets.map_or(Ok(()), |_| put(Item::Resume { name }, &[], 0))
                }
                Item::Run { count: 0, .. } | Item::Metadata { .. } if number == count => {
                    put(item, records, payload)
                }
                Item::Run { time, count, .. } => {
                    let run = next..next + count;
                    next = run.end;
                    let Some((count, records)) =
                        offsets.and_then(|offsets| part_of(records, run, offsets))
                    else {
                        return Ok(());
                    };
                    let payload = payload_of(records, count);
                    info.records += payload.map_or(0, |_| count.into());
                    info.bytes += payload.unwrap_or(0) as u64;
                    put(
                        Item::Run { time, count, length: records.len() as u32 },
                        records,
                        payload.unwrap_or(0),
                    )
                }
                _ => Ok(()),
            };
            if manifest::read(queue, self.key.as_ref(), Some(&mut visit), progress)?.id
                != manifest.id
            {
                return Err(Error::Unsuitable(format!(
                    "{:?} was changed during the restore; run it again",
                    queue.name()
                )));
            }
        }
        Ok(info)
    }
}

/// Puts each backup behind its base.
fn in_order(mut unordered: Vec<Link>) -> Result<Vec<Link>, BackupError> {
    for Link { queue, manifest, .. } in &unordered {
        if let Some((id, name)) = &manifest.base
            && unordered.iter().all(|other| other.manifest.id != *id)
        {
            return Err(BackupError::MissingBase {
                of: queue.name().into(),
                name: name.clone(),
                time: id.time.into(),
            });
        }
    }
    let mut links = Vec::<Link>::new();
    while !unordered.is_empty() {
        let last = links.last().map(|last| last.manifest.id);
        let follows = |link: &Link| link.manifest.base.as_ref().map(|(id, _)| *id) == last;
        links.push(
            unordered
                .swap_remove(unordered.iter().position(follows).ok_or(BackupError::NotAChain)?),
        );
    }
    Ok(links)
}

/// The count and the bytes of those records of a run that are wanted, if any is.
fn part_of<'a>(
    records: &'a [u8],
    run: Range<Offset>,
    wanted: &Range<Offset>,
) -> Option<(u32, &'a [u8])> {
    let part = Some(run.start.max(wanted.start)..run.end.min(wanted.end))
        .filter(|part| !part.is_empty())?;
    let count = (part.end - part.start) as u32;
    if part == run || records == LOST {
        return Some((count, records));
    }
    let start = Records::at(records, 0).end_of((part.start - run.start) as u32)?;
    Some((count, &records[start..Records::at(records, start).end_of(count)?]))
}
