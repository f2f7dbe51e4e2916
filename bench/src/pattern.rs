//! The values of `--rw`.

use clap::ValueEnum;

use crate::units;

/// The kind of I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Pattern {
    /// Durable appends
    Append,
    /// Sequential reads of records or blocks
    Read,
    /// Reads of random records or blocks
    Randread,
    /// Sequential writes of blocks; on a log, appends
    Write,
    /// Writes of random blocks
    Randwrite,
    /// Sequential reads and writes of blocks
    #[value(alias = "readwrite")]
    Rw,
    /// Reads and writes of random blocks
    Randrw,
}

impl Pattern {
    /// With the bytes to skip after each block, which may follow a colon.
    pub(crate) fn parse_with_skip(text: &str) -> Result<(Self, i64), String> {
        let (name, skip) = text.split_once(':').unwrap_or((text, "0"));
        let pattern = Self::from_str(name.trim(), false)
            .map_err(|_| "expected one of append, read, randread, write, randwrite, rw, randrw")?;
        let (sign, size) = skip.trim().strip_prefix('-').map_or((1, skip), |size| (-1, size));
        match units::parse_size(size)? {
            1.. if pattern.is_random() => Err("only sequential I/O takes a :SIZE to skip".into()),
            bytes if bytes > 1 << 50 => Err("it may skip at most 1p".into()),
            bytes => Ok((pattern, sign * bytes as i64)),
        }
    }

    pub(crate) fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Randread)
    }

    pub(crate) fn is_random(self) -> bool {
        matches!(self, Self::Randread | Self::Randwrite | Self::Randrw)
    }
}
