//! The sizes of a job's I/Os: `bs`, `bsrange` and `bssplit`.

use crate::direction::{ByDirection, Direction, by_direction};
use crate::{split, units};

const DEFAULT: u64 = 4096;
const MOST_SPLITS: usize = 64;

#[derive(Clone, Debug, clap::Args)]
#[command(rename_all = "snake_case")]
pub(crate) struct SizeOptions {
    /// The bytes in a record or a block. For blocks, this and the next three take READS,WRITES too
    /// [default: 4k]
    #[arg(long, alias = "blocksize", value_name = "SIZE", value_parser = by_direction(size))]
    bs: Option<ByDirection<u64>>,
    /// Blocks of random sizes, in multiples of the least
    #[arg(long, alias = "blocksize_range", value_name = "LEAST-MOST", value_parser = by_direction(BlockSizes::range))]
    bsrange: Option<ByDirection<BlockSizes>>,
    /// Blocks of these sizes, in these shares
    #[arg(long, value_name = "SIZE/PERCENT:...", value_parser = by_direction(BlockSizes::split))]
    bssplit: Option<ByDirection<BlockSizes>>,
    /// What the offsets of random blocks are multiples of [default: the least size]
    #[arg(long, alias = "ba", value_name = "SIZE", value_parser = by_direction(size))]
    blockalign: Option<ByDirection<u64>>,
}

impl SizeOptions {
    pub(crate) fn of(&self, direction: Direction) -> BlockSizes {
        let listed = |option: &Option<ByDirection<BlockSizes>>| {
            option.as_ref().and_then(|both| both[direction as usize].clone())
        };
        let single = |option: Option<ByDirection<u64>>| option?[direction as usize];
        let bs = single(self.bs).unwrap_or(DEFAULT);
        let sizes = listed(&self.bssplit).or(listed(&self.bsrange));
        let sizes = sizes.unwrap_or(BlockSizes::between(bs, bs));
        BlockSizes { align: single(self.blockalign).unwrap_or(sizes.least), ..sizes }
    }
}

/// The sizes of one direction's I/Os.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BlockSizes {
    pub(crate) least: u64,
    pub(crate) most: u64,
    /// Of a random I/O's offset.
    pub(crate) align: u64,
    /// A size for each percent of the I/Os, or none if the sizes are spread evenly.
    percentiles: Vec<u64>,
}

impl BlockSizes {
    fn between(least: u64, most: u64) -> Self {
        Self { least, most, align: least, percentiles: Vec::new() }
    }

    fn range(text: &str) -> Result<Self, String> {
        let (one, other) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (one, other) = (size(one)?, size(other)?);
        Ok(Self::between(one.min(other), one.max(other)))
    }

    fn split(text: &str) -> Result<Self, String> {
        let entries = split::entries(text, MOST_SPLITS)?;
        let sizes = entries.iter().map(|(text, _)| size(text)).collect::<Result<Vec<_>, _>>()?;
        let (least, most) = sizes.iter().fold((u64::MAX, 0), |(a, b), &n| (a.min(n), b.max(n)));
        let mut shares: Vec<_> = split::percentages(&entries)?.into_iter().zip(sizes).collect();
        // As in fio, the commonest size gets what the percentages leave, and all are rounded down.
        shares.sort_by_key(|&(percent, _)| percent);
        let listed = shares.iter().flat_map(|&(percent, size)| (0..percent).map(move |_| size));
        let all = listed.chain(std::iter::repeat(shares[shares.len() - 1].1)).take(100);
        let percentiles = all.map(|size| size / least * least).collect();
        Ok(Self { percentiles, ..Self::between(least, most) })
    }

    /// Whether all I/Os have one size, and lie at its multiples.
    pub(crate) fn is_plain(&self) -> bool {
        self.least == self.most && self.align == self.least
    }

    /// Whether every size and offset is a multiple of this.
    pub(crate) fn fits_sectors(&self, sector: u64) -> bool {
        let most = if self.percentiles.is_empty() { self.most } else { self.least };
        [self.least, most, self.align].iter().all(|bytes| bytes.is_multiple_of(sector))
    }

    /// A size within `room`, which must have the least.
    #[inline]
    pub(crate) fn draw(&self, random: &mut fastrand::Rng, room: u64) -> u64 {
        if self.least == self.most {
            return self.least;
        }
        let mut draw = || match self.percentiles.get(random.usize(..100)) {
            Some(&size) => size,
            None => (self.least + random.u64(..self.most) / self.least * self.least).min(self.most),
        };
        (0..100).map(|_| draw()).find(|&size| size <= room).unwrap_or(self.least)
    }
}

fn size(text: &str) -> Result<u64, String> {
    let size = units::parse_size(text)?;
    if size == 0 { Err("a size must be at least 1 byte".into()) } else { Ok(size) }
}
