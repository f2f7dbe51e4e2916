//! The values of `--engine`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "raft-engine is a name")]
pub(crate) enum Engine {
    /// A store, through the thread-safe API with its default options
    Barelog,
    /// The bare block layer
    Block,
    /// A plain file: a length and a checksum for each record, with group commit
    File,
    Okaywal,
    RaftEngine,
    RaftLog,
    WalDb,
    Fjall,
    Rocksdb,
}

impl Engine {
    pub(crate) const PEERS: [Self; 6] =
        [Self::Okaywal, Self::RaftEngine, Self::RaftLog, Self::WalDb, Self::Fjall, Self::Rocksdb];

    /// A peer keeps its files in a folder.
    pub(crate) fn is_peer(self) -> bool {
        Self::PEERS.contains(&self)
    }
}
