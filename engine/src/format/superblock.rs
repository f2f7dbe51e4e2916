//! The superblock: what a store is, and which checkpoint is current.

use std::ops::Range;

use barelog_nvme::{Address, Extent, Salt};
use barelog_segments::{Blob, Format, PartitionId};
use barelog_wal::{Handover, Mark, OpenId, Ring};
use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::features::Features;
use crate::encryption::{CLEAR_PREFIX, DataKey, WrappedKey};
use crate::{Key, KeyError};

pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const SMALLEST_BLOCK: u32 = 4 << 10;
pub(crate) const LARGEST_BLOCK: u32 = 64 << 10;
pub(crate) const SMALLEST_WAL: u64 = 1 << 20;
pub(crate) const DEFAULT_WAL: u64 = 64 << 20;
/// The copies lie where they can be found, in blocks of their own, whatever the block size.
pub(crate) const COPIES: [Address; 2] = [Address(0), Address(LARGEST_BLOCK as u64)];
pub(crate) const WAL_START: Address = Address(2 * LARGEST_BLOCK as u64);
/// The least that a store has beyond its WAL, and all that a new file begins with.
pub(crate) const SMALLEST_AREA_BLOCKS: u64 = 128;
/// The bytes of a copy that count. The rest of its block is zeros.
pub(crate) const LENGTH: usize = SMALLEST_BLOCK as usize;

/// What a restore puts in the place of both copies before it writes over what they name.
pub(crate) const RESTORE_MARK: &[u8] = b"barelog: unfinished restore\n";

const MAGIC: [u8; 8] = *b"barelog\0";
const CHECKED_FROM: usize = 12;
/// More than any device holds, or any ring passes in its life. Sums below it cannot overflow.
const HUGE: u64 = 1 << 62;

/// This part, and the way of its checksum, is the same in every format version.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Prefix {
    magic: [u8; 8],
    checksum: U32,
    version: U32,
    features: U64,
    salt: U64,
}
const PREFIX: usize = size_of::<Prefix>();
const _: () = assert!(PREFIX == 32);
/// Where an encrypted store has its wrapped key.
const WRAPPED_KEY: Range<usize> = PREFIX..PREFIX + size_of::<WrappedKey>();
const _: () = assert!(WRAPPED_KEY.end <= CLEAR_PREFIX);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Superblock {
    // The order of the fields is part of the format.
    #[serde(skip)]
    pub(crate) salt: u64,
    #[serde(skip)]
    pub(crate) features: Features,
    /// Set if the store is encrypted.
    #[serde(skip)]
    pub(crate) key: Option<DataKey>,
    pub(crate) store_id: u128,
    pub(crate) block_size: u32,
    pub(crate) wal_size: u64,
    pub(crate) max_size: Option<u64>,
    /// The device has at least this many bytes.
    pub(crate) size: u64,
    /// One more with each pair of copies that is written.
    pub(crate) sequence: u64,
    /// The open whose groups follow `wal`.
    pub(crate) open: OpenId,
    /// Where replay begins.
    pub(crate) wal: Mark,
    /// The store was closed: `wal` is also the WAL's end.
    pub(crate) closed: bool,
    pub(crate) next_partition: PartitionId,
    /// The catalog's last page.
    pub(crate) catalog: Option<Blob>,
    /// This copy was written over one that could not be trusted. If the write failed and only a
    /// cache has it, the medium still has nothing here, so the next write must go here first.
    pub(crate) over_invalid: bool,
    /// The first groups after `wal` are a crashed open's, and no checkpoint has covered them yet.
    pub(crate) handover: Option<Handover>,
    /// Set if the WAL is more than its `wal_size` bytes at [`WAL_START`], or may become so.
    pub(crate) growing_wal: Option<GrowingWal>,
}

/// A WAL that begins small, and takes more parts from the area as it needs them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GrowingWal {
    // The order of the fields is part of the format.
    /// The size that it never passes.
    pub(crate) limit: u64,
    /// A position that lies at the start of the first part.
    pub(crate) base: u64,
    /// Their addresses and lengths, in the order of the ring. One is that at [`WAL_START`].
    parts: Vec<(u64, u64)>,
}

impl GrowingWal {
    /// With a catalog page in single blocks, a superblock has room for about twice as many.
    pub(crate) const MOST_PARTS: usize = 64;

    pub(crate) fn new(limit: u64, base: u64, parts: &[Extent]) -> Self {
        Self { limit, base, parts: parts.iter().map(|part| (part.start.0, part.length)).collect() }
    }

    /// One of the smallest size, whose first group will be at `position`.
    pub(crate) fn smallest(limit: u64, position: u64) -> Self {
        Self::new(limit, position, &[Extent::new(WAL_START, SMALLEST_WAL)])
    }

    fn parts(&self) -> impl Iterator<Item = Extent> {
        self.parts.iter().map(|&(start, length)| Extent::new(Address(start), length))
    }

    fn makes_sense(&self, superblock: &Superblock) -> bool {
        let numbers =
            self.parts.iter().flat_map(|&(start, length)| [start, length]).chain([self.limit]);
        let whole_blocks =
            |number: u64| number < HUGE / 64 && number.is_multiple_of(superblock.block_size.into());
        let (head, area) = (superblock.wal_head(), superblock.area());
        let inside =
            |part: Extent| part.length > 0 && area.start <= part.start && part.end() <= area.end();
        superblock.features.has(Features::GROWING_WAL)
            && superblock.wal_size == SMALLEST_WAL
            && self.parts.len() <= Self::MOST_PARTS
            && numbers.into_iter().all(whole_blocks)
            && self.base <= superblock.wal.position
            && self.base.is_multiple_of(superblock.block_size.into())
            && self.parts().filter(|&part| !inside(part)).eq([head])
            && self.parts().map(|part| part.length).sum::<u64>() <= self.limit.min(superblock.size)
    }
}

/// What lies in the place of a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Valid(Box<Superblock>),
    /// An intact copy of an encrypted store, with its address, until it is [unlocked](Self::unlock).
    Locked(Address, Box<[u8]>),
    /// An intact copy from a later release.
    Newer {
        version: u32,
        features: u64,
    },
    /// It begins like a superblock, and says that it has this version.
    Damaged {
        version: u32,
    },
    /// The [`RESTORE_MARK`].
    UnfinishedRestore,
    Foreign,
}

impl Found {
    /// Decrypts a copy that is locked. Any other stays as it is.
    pub(crate) fn unlock(self, key: Option<&Key>) -> Result<Self, KeyError> {
        let Self::Locked(address, block) = self else { return Ok(self) };
        let wrapped = block[WRAPPED_KEY].try_into().expect("the range has that length");
        let key = DataKey::unwrap(wrapped, key)?;
        Ok(Self::decrypt(address, block, key))
    }

    /// Decrypts a locked copy of the same store as `twin`, whichever key of the user's it is under.
    pub(crate) fn unlock_like(self, twin: &Superblock) -> Option<Superblock> {
        let Self::Locked(address, block) = self else { return None };
        match Self::decrypt(address, block, twin.key.clone()?) {
            Self::Valid(copy) if copy.store_id == twin.store_id => Some(*copy),
            _ => None,
        }
    }

    fn decrypt(address: Address, mut block: Box<[u8]>, key: DataKey) -> Self {
        key.decrypt_rest(address, &mut block);
        let (prefix, _) = Prefix::read_from_prefix(&block).expect("the block is longer");
        Superblock::from_body(&prefix, &block[CLEAR_PREFIX..], Some(key))
    }

    /// Whether it passes its checksum, in this release's format.
    pub(crate) fn is_intact(&self) -> bool {
        matches!(self, Self::Valid(_) | Self::Locked(..))
    }
}

/// The size of the WAL, or its limit, unless the owner of a store with this cap chooses one.
pub(crate) fn default_wal(max_size: Option<u64>) -> u64 {
    max_size.map_or(DEFAULT_WAL, |most| (most / 4).clamp(SMALLEST_WAL, DEFAULT_WAL))
}

/// The last block of the smallest area.
pub(crate) fn first_mirror(wal_size: u64, block_size: u32) -> Address {
    WAL_START + wal_size + (SMALLEST_AREA_BLOCKS - 1) * u64::from(block_size)
}

/// The addresses at which a mirror can be looked for without knowing anything of the store.
pub(crate) fn powers_of_two() -> impl Iterator<Item = Address> {
    (SMALLEST_WAL.ilog2() + 1..HUGE.ilog2()).map(|power| Address(1 << power))
}

impl Superblock {
    pub(crate) fn format(&self) -> Format {
        Format { block_size: self.block_size, salt: Salt(self.salt) }
    }

    pub(crate) fn ring(&self) -> Ring {
        let Format { block_size, salt } = self.format();
        match &self.growing_wal {
            None => Ring::new(&[self.wal_head()], 0, block_size, salt),
            Some(wal) => Ring::new(&Vec::from_iter(wal.parts()), wal.base, block_size, salt),
        }
    }

    /// The part of the WAL that lies before the area. Unless the WAL grows, that is all of it.
    pub(crate) fn wal_head(&self) -> Extent {
        Extent::new(WAL_START, self.wal_size)
    }

    /// The parts of the WAL that lie in the area.
    pub(crate) fn wal_parts(&self) -> impl Iterator<Item = Extent> {
        self.growing_wal.iter().flat_map(GrowingWal::parts).filter(|part| part.start != WAL_START)
    }

    /// The size that the WAL has, or may grow to.
    pub(crate) fn wal_limit(&self) -> u64 {
        self.growing_wal.as_ref().map_or(self.wal_size, |wal| wal.limit)
    }

    /// The bytes beyond the head of the WAL.
    pub(crate) fn area(&self) -> Extent {
        Extent::between(self.wal_head().end(), Address(self.size))
    }

    /// Where the mirrors lie, in order, however large the store becomes: in the last block of the
    /// smallest area, and at each power of two beyond that.
    pub(crate) fn mirrors(&self) -> impl Iterator<Item = Address> + use<> {
        let first = first_mirror(self.wal_size, self.block_size);
        let all = [first].into_iter().chain(powers_of_two().filter(move |&power| power > first));
        all.take(if self.features.has(Features::MIRRORS) { usize::MAX } else { 0 })
    }

    /// Fills `block` with the copy for `address`.
    pub(crate) fn encode(&self, address: Address, block: &mut [u8]) {
        block.fill(0);
        let body = if self.key.is_some() { CLEAR_PREFIX } else { PREFIX };
        postcard::to_slice(self, &mut block[body..LENGTH])
            .expect("a catalog page is short enough that its places always fit");
        if let Some(key) = &self.key {
            block[WRAPPED_KEY].copy_from_slice(key.wrapped());
            key.encrypt_rest(address, &mut block[..LENGTH]);
        }
        let mut prefix = Prefix {
            magic: MAGIC,
            checksum: 0.into(),
            version: FORMAT_VERSION.into(),
            features: self.features.0.into(),
            salt: self.salt.into(),
        };
        block[..PREFIX].copy_from_slice(prefix.as_bytes());
        prefix.checksum = Salt(self.salt).checksum(address, 0, &block[CHECKED_FROM..LENGTH]).into();
        block[..PREFIX].copy_from_slice(prefix.as_bytes());
    }

    pub(crate) fn decode(address: Address, block: &[u8]) -> Found {
        let Some(Ok((prefix, body))) = block.get(..LENGTH).map(Prefix::read_from_prefix) else {
            return Found::Foreign;
        };
        let (version, features, salt) =
            (prefix.version.get(), prefix.features.get(), prefix.salt.get());
        if block.starts_with(RESTORE_MARK) {
            return Found::UnfinishedRestore;
        }
        if prefix.magic != MAGIC {
            return Found::Foreign;
        }
        if prefix.checksum.get() != Salt(salt).checksum(address, 0, &block[CHECKED_FROM..LENGTH]) {
            return Found::Damaged { version };
        }
        if version != FORMAT_VERSION || !Features(features).are_readable() {
            return Found::Newer { version, features: Features(features).unknown() };
        }
        if Features(features).has(Features::ENCRYPTED) {
            return Found::Locked(address, block[..LENGTH].into());
        }
        Self::from_body(&prefix, body, None)
    }

    fn from_body(prefix: &Prefix, body: &[u8], key: Option<DataKey>) -> Found {
        let (salt, features) = (prefix.salt.get(), Features(prefix.features.get()));
        let found = postcard::from_bytes(body).map(|found| Self { salt, features, key, ..found });
        match found.ok().filter(Self::makes_sense) {
            Some(found) => Found::Valid(Box::new(found)),
            None => Found::Damaged { version: prefix.version.get() },
        }
    }

    /// Fails if there is a key, and the store is not encrypted.
    pub(crate) fn check_encryption(&self, key: Option<&Key>) -> Result<(), KeyError> {
        if key.is_some() && self.key.is_none() { Err(KeyError::NotEncrypted) } else { Ok(()) }
    }

    /// Whether a number that only ever grows has passed what a valid copy may have.
    pub(crate) fn is_used_up(&self) -> bool {
        let counters =
            [self.sequence, self.wal.position, self.wal.sequence.0, self.next_partition.0];
        counters.iter().any(|&counter| counter >= HUGE)
    }

    fn makes_sense(&self) -> bool {
        let numbers = [self.size, self.wal_size, self.wal.position];
        self.block_size.is_power_of_two()
            && (SMALLEST_BLOCK..=LARGEST_BLOCK).contains(&self.block_size)
            && numbers.iter().all(|number| number.is_multiple_of(u64::from(self.block_size)))
            && numbers.iter().all(|&number| number < HUGE)
            && !self.is_used_up()
            && self.wal_size >= SMALLEST_WAL
            && self.size > WAL_START.0 + self.wal_size
            && self.growing_wal.as_ref().is_none_or(|wal| wal.makes_sense(self))
            && !(self.closed && self.handover.is_some())
            && self.handover.as_ref().is_none_or(|handover| self.lies_in_lap(&handover.skipped))
    }

    fn lies_in_lap(&self, positions: &Range<u64>) -> bool {
        let edges = [
            self.wal.position,
            positions.start,
            positions.end,
            self.wal.position + self.ring().length(),
        ];
        edges.is_sorted()
            && edges.iter().all(|edge| edge.is_multiple_of(u64::from(self.block_size)))
    }
}
