//! The flags by which a store's format goes beyond version 1.

/// A set of feature flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Features(pub(crate) u64);

impl Features {
    /// The WAL may refer to small records in packs, and a frame's time may be before its first batch's.
    pub(crate) const PACKS: Self = Self(1 << 0);
    /// The WAL may have parts in the area.
    pub(crate) const GROWING_WAL: Self = Self(1 << 1);
    /// Frames may be compressed.
    pub(crate) const COMPRESSION: Self = Self(1 << 2);
    /// The store is encrypted. Only a store that is made with a key gets this flag.
    pub(crate) const ENCRYPTED: Self = Self(1 << 3);
    /// The superblock has mirrors in the area. A release that does not write them would leave them
    /// stale.
    pub(crate) const MIRRORS: Self = Self(1 << 32);
    /// All that this release gives a new store, or one that it upgrades.
    pub(crate) const ALL: Self =
        Self(Self::PACKS.0 | Self::GROWING_WAL.0 | Self::COMPRESSION.0 | Self::MIRRORS.0);

    /// A release that does not know one of these flags may read the store, and must not write it.
    /// One that does not know any other flag must do neither.
    const READ_ONLY: u64 = 0xffff_ffff << 32;

    pub(crate) fn has(self, feature: Self) -> bool {
        self.0 & feature.0 == feature.0
    }

    /// The flags that this release does not know.
    pub(crate) fn unknown(self) -> u64 {
        self.0 & !(Self::ALL.0 | Self::ENCRYPTED.0)
    }

    /// Whether this release can read the store.
    pub(crate) fn are_readable(self) -> bool {
        self.unknown() & !Self::READ_ONLY == 0
    }
}
