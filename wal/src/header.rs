//! The first bytes of a group.

use barelog_nvme::{Address, Salt};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::echo::Echoed;
use crate::map::Checksums;
use crate::sizes::HEADER;
use crate::{GroupSequence, Mark, OpenId, Ring};

const MAGIC: [u8; 4] = *b"BLWG";
/// The checksum covers what follows it.
const CHECKED_FROM: usize = 8;
const _: () = assert!(size_of::<Header>() == HEADER);

/// It has a checksum apart from its entries', so that a torn group cannot lie about its length,
/// and its watermark counts even when its entries are lost.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Header {
    magic: [u8; 4],
    checksum: U32,
    open: U64,
    position: U64,
    sequence: U64,
    /// Every group before this one was proven when the header was written.
    watermark: U64,
    predecessor: U32,
    entry_bytes: U32,
    entries_checksum: U32,
    /// Of the entries before their last block, for when that is lost and the map with it.
    leading_checksum: U32,
    echoes_checksum: U32,
    echo_bytes: U16,
    echoes_behind: U16,
}

/// What lies at the start of a block.
pub(crate) enum Found {
    Header(Header),
    /// A header of this open for this position, and damaged.
    Remnant,
    /// Anything else: zeros, entries, an earlier lap.
    Nothing,
}

/// What a group says of itself, for a reader who knows nothing of its ring.
#[derive(Clone, Copy, Debug)]
pub struct Trace {
    /// A salt under which its header is intact.
    pub salt: Salt,
    /// The open that wrote it.
    pub open: OpenId,
    /// The point before it.
    pub start: Mark,
    /// The length of its entries.
    pub entry_bytes: usize,
}

impl Trace {
    /// That of the group at the start of `bytes`, which were read at `address`, if they hold its
    /// entries whole.
    pub fn find(address: Address, bytes: &[u8]) -> Option<Self> {
        let (header, rest) =
            Header::ref_from_prefix(bytes).ok().filter(|found| found.0.magic == MAGIC)?;
        let (open, entry_bytes) = (OpenId(header.open.get()), header.entry_bytes());
        header.matches(rest.get(..entry_bytes)?).then(|| Self {
            salt: Salt::recover(
                header.checksum.get(),
                address,
                open.0,
                &header.as_bytes()[CHECKED_FROM..],
            ),
            open,
            start: Mark {
                position: header.position.get(),
                sequence: header.sequence(),
                predecessor: header.predecessor.get(),
            },
            entry_bytes,
        })
    }
}

impl Header {
    pub(crate) fn new(
        ring: &Ring,
        open: OpenId,
        at: Mark,
        watermark: GroupSequence,
        (entry_bytes, checksums): (usize, Checksums),
        echoed: Echoed,
    ) -> Self {
        let mut header = Self {
            magic: MAGIC,
            checksum: 0.into(),
            open: open.0.into(),
            position: at.position.into(),
            sequence: at.sequence.0.into(),
            watermark: watermark.0.into(),
            predecessor: at.predecessor.into(),
            entry_bytes: (entry_bytes as u32).into(),
            entries_checksum: checksums.entries.into(),
            leading_checksum: checksums.leading.into(),
            echoes_checksum: echoed.checksum.into(),
            echo_bytes: (echoed.length as u16).into(),
            echoes_behind: u16::from(echoed.behind).into(),
        };
        header.checksum = header.expected_checksum(ring, open, at.position).into();
        header
    }

    fn expected_checksum(&self, ring: &Ring, open: OpenId, position: u64) -> u32 {
        ring.salt.checksum(ring.address(position), open.0, &self.as_bytes()[CHECKED_FROM..])
    }

    pub(crate) fn find(ring: &Ring, open: OpenId, position: u64, block: &[u8]) -> Found {
        let Ok((header, _)) = Self::read_from_prefix(block) else { return Found::Nothing };
        if header.open.get() != open.0 || header.position.get() != position {
            return Found::Nothing;
        }
        let intact = header.magic == MAGIC
            && header.checksum.get() == header.expected_checksum(ring, open, position)
            && header.watermark.get() <= header.sequence.get()
            && header.sequence.get() < u64::MAX
            && header.entry_bytes() <= ring.largest_submission();
        if intact { Found::Header(header) } else { Found::Remnant }
    }

    pub(crate) fn follows(&self, mark: Mark) -> bool {
        self.sequence.get() == mark.sequence.0 && self.predecessor.get() == mark.predecessor
    }

    pub(crate) fn matches(&self, entries: &[u8]) -> bool {
        self.entries_checksum.get() == crc32c::crc32c(entries)
    }

    pub(crate) fn matches_leading(&self, entries: &[u8]) -> bool {
        self.leading_checksum.get() == crc32c::crc32c(entries)
    }

    pub(crate) fn echoed(&self) -> Echoed {
        let (length, checksum) = (self.echo_bytes.get().into(), self.echoes_checksum.get());
        Echoed { length, checksum, behind: self.echoes_behind.get() != 0 }
    }

    pub(crate) fn sequence(&self) -> GroupSequence {
        GroupSequence(self.sequence.get())
    }

    pub(crate) fn entry_bytes(&self) -> usize {
        self.entry_bytes.get() as usize
    }

    pub(crate) fn watermark(&self) -> GroupSequence {
        GroupSequence(self.watermark.get())
    }

    /// The point after the group.
    pub(crate) fn end(&self, ring: &Ring) -> Mark {
        Mark {
            position: self.position.get() + ring.extent_of(self.entry_bytes()).0,
            sequence: GroupSequence(self.sequence.get()).next(),
            predecessor: self.checksum.get(),
        }
    }
}
