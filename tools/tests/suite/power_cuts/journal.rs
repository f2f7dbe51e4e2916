//! The disk's own log of writes and flushes, and the states that a power cut can leave.

use std::fs;
use std::path::Path;

use fastrand::Rng;

/// The log's unit. It has one for its own header, and one for each entry's, which data follows.
const SECTOR: usize = 512;
const FLUSH: usize = 1;
const DISCARD: usize = 4;

/// A moment, as the length that the log had. It takes in each request that had completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub(super) usize);

impl Moment {
    pub(super) fn now(log: &Path) -> Self {
        Self(log.metadata().unwrap().len() as usize)
    }
}

enum Request {
    Write { address: usize, data: Vec<u8> },
    Flush,
}

/// Each request, and the moment from which it is in the log.
pub(super) struct Journal(Vec<(Moment, Request)>);

/// What a cut did with the writes that no flush had covered.
#[derive(Debug, Default)]
pub(super) struct Fates {
    pub(super) landed: u64,
    pub(super) lost: u64,
    pub(super) torn: u64,
}

impl Journal {
    /// Reads a log in the format of Linux's dm-log-writes.
    pub(super) fn read(log: &Path) -> Self {
        let (log, mut requests, mut at) = (fs::read(log).unwrap(), Vec::new(), SECTOR);
        while at < log.len() {
            let (fields, _) = log[at..].as_chunks();
            let [sector, count, flags] =
                [0, 1, 2].map(|index| u64::from_le_bytes(fields[index]) as usize);
            let (address, length) = (sector * SECTOR, count * SECTOR);
            at += SECTOR;
            let request = match flags {
                FLUSH => Request::Flush,
                DISCARD => Request::Write { address, data: vec![0; length] },
                0 => {
                    at += length;
                    Request::Write { address, data: log[at - length..at].to_vec() }
                }
                _ => panic!("an entry has the flags {flags:#x}"),
            };
            requests.push((Moment(at), request));
        }
        Self(requests)
    }

    /// The moments at which a write has just completed, so that some are not yet flushed.
    pub(super) fn after_writes(&self) -> Vec<Moment> {
        let writes = self.0.iter().filter(|(_, request)| matches!(request, Request::Write { .. }));
        writes.map(|&(moment, _)| moment).collect()
    }

    /// Turns the image from before the log into one that a cut at `moment` can leave. All that a
    /// flush covered is there. Of the rest nothing is, or else any subset of its sectors.
    pub(super) fn cut(
        &self,
        image: &mut [u8],
        moment: Moment,
        sector_size: usize,
        mut chance: Option<&mut Rng>,
        fates: &mut Fates,
    ) {
        let requests = &self.0[..self.0.partition_point(|&(from, _)| from <= moment)];
        let flushed = requests.iter().rposition(|(_, request)| matches!(request, Request::Flush));
        for (index, (_, request)) in requests.iter().enumerate() {
            let Request::Write { address, data } = request else { continue };
            let target = &mut image[*address..][..data.len()];
            if Some(index) < flushed {
                target.copy_from_slice(data);
                continue;
            }
            match chance.as_mut().map(|random| (random.u8(..3), random)) {
                None | Some((0, _)) => fates.lost += 1,
                Some((1, _)) => {
                    target.copy_from_slice(data);
                    fates.landed += 1;
                }
                Some((_, random)) => {
                    let sectors = target.chunks_mut(sector_size).zip(data.chunks(sector_size));
                    sectors
                        .filter(|_| random.bool())
                        .for_each(|(old, new)| old.copy_from_slice(new));
                    fates.torn += 1;
                }
            }
        }
    }
}
