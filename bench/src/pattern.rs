//! The values of `--rw`.

/// The kind of I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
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
    pub(crate) fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Randread)
    }

    pub(crate) fn is_random(self) -> bool {
        matches!(self, Self::Randread | Self::Randwrite | Self::Randrw)
    }
}
