//! The slice table, and the bytes of one copy of it.
//!
//! A copy begins as a store's superblock does, with a feature bit that no store has. A release
//! without slices therefore takes the device for a store of a newer format, and leaves it alone.

use crate::locator::{LONGEST_SLICE_NAME, is_slice_name};
use crate::{Address, Extent, Salt};

/// Slices begin and end at multiples of this, which is a multiple of every write unit.
pub(super) const ALIGNMENT: u64 = 1 << 20;
/// The smallest size that holds a store.
pub(super) const SMALLEST: u64 = 2 << 20;
pub(super) const MOST_SLICES: usize = 1024;
/// The bytes of one copy: the largest write unit, so that no write of one copy harms the other.
pub const COPY_LENGTH: usize = 64 << 10;

const MAGIC: &[u8] = b"barelog\0";
const STORE_VERSION: u32 = 1;
const SLICES_FEATURE: u64 = 1 << 31;
const SIGNATURE: &[u8] = b"slices\0\0";
const VERSION: u32 = 1;
/// More than any device holds, or any table counts. Sums below it cannot overflow.
const HUGE: u64 = 1 << 62;

/// Where the fields of the header are.
mod at {
    pub(super) const CHECKSUM: usize = 8;
    pub(super) const STORE_VERSION: usize = 12;
    pub(super) const FEATURES: usize = 16;
    pub(super) const SALT: usize = 24;
    pub(super) const SIGNATURE: usize = 32;
    pub(super) const VERSION: usize = 40;
    pub(super) const COUNT: usize = 44;
    pub(super) const SEQUENCE: usize = 48;
    pub(super) const ENTRIES_CHECKSUM: usize = 56;
}
const HEADER: usize = 4096;
const ENTRY: usize = LONGEST_SLICE_NAME + 16;
const _: () = assert!(HEADER + MOST_SLICES * ENTRY <= COPY_LENGTH);

/// A named range of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// The name by which a locator knows it.
    pub name: String,
    /// Its first byte on the device.
    pub start: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Slice {
    pub(super) fn extent(&self) -> Extent {
        Extent::new(Address(self.start), self.size)
    }

    fn decode(entry: &[u8]) -> Option<Self> {
        let name = str::from_utf8(&entry[..LONGEST_SLICE_NAME]).ok()?.trim_end_matches('\0');
        let [start, size] = [0, 8].map(|skip| u64_at(entry, LONGEST_SLICE_NAME + skip));
        let fits = |number: u64| number < HUGE && number.is_multiple_of(ALIGNMENT);
        (is_slice_name(name) && fits(start) && fits(size) && start > 0 && size >= SMALLEST)
            .then(|| Self { name: name.into(), start, size })
    }
}

/// What one copy says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// One more with each copy that is written.
    pub sequence: u64,
    /// In the order of their addresses.
    pub slices: Vec<Slice>,
}

/// What lies in the place of a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// An intact copy.
    Valid(Table),
    /// An intact header of this later version.
    Newer(u32),
    /// It has a table's signature, and is not intact.
    Damaged,
    /// Something else.
    Foreign,
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn put(bytes: &mut [u8], at: usize, field: &[u8]) {
    bytes[at..][..field.len()].copy_from_slice(field);
}

/// The same sum as a superblock's.
fn header_checksum(address: Address, copy: &[u8]) -> u32 {
    Salt(u64_at(copy, at::SALT)).checksum(address, 0, &copy[at::STORE_VERSION..HEADER])
}

impl Table {
    /// That of the next copy. It stays at the last valid one, so that the copy can be read.
    pub(super) fn next_sequence(&self) -> u64 {
        (self.sequence + 1).min(HUGE - 1)
    }

    /// Fills the [`COPY_LENGTH`] bytes of the copy at `address`.
    pub fn encode(&self, address: Address, copy: &mut [u8]) {
        copy.fill(0);
        for (slice, entry) in self.slices.iter().zip(copy[HEADER..].chunks_exact_mut(ENTRY)) {
            put(entry, 0, slice.name.as_bytes());
            put(entry, LONGEST_SLICE_NAME, &slice.start.to_le_bytes());
            put(entry, LONGEST_SLICE_NAME + 8, &slice.size.to_le_bytes());
        }
        put(copy, 0, MAGIC);
        put(copy, at::STORE_VERSION, &STORE_VERSION.to_le_bytes());
        put(copy, at::FEATURES, &SLICES_FEATURE.to_le_bytes());
        put(copy, at::SIGNATURE, SIGNATURE);
        put(copy, at::VERSION, &VERSION.to_le_bytes());
        put(copy, at::COUNT, &(self.slices.len() as u32).to_le_bytes());
        put(copy, at::SEQUENCE, &self.sequence.to_le_bytes());
        let entries_checksum = crc32c::crc32c(&copy[HEADER..]);
        put(copy, at::ENTRIES_CHECKSUM, &entries_checksum.to_le_bytes());
        put(copy, at::CHECKSUM, &header_checksum(address, copy).to_le_bytes());
    }

    /// Whether the bytes begin like a copy, intact or not.
    pub fn has_signature(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC) && bytes.get(at::SIGNATURE..at::VERSION) == Some(SIGNATURE)
    }

    /// Reads the copy that `bytes` begin with, which lies at `address`.
    pub fn decode(address: Address, bytes: &[u8]) -> Found {
        if !Self::has_signature(bytes) {
            return Found::Foreign;
        }
        let Some(copy) = bytes.get(..COPY_LENGTH) else { return Found::Damaged };
        if u32_at(copy, at::CHECKSUM) != header_checksum(address, copy) {
            return Found::Damaged;
        }
        let format = (
            u32_at(copy, at::STORE_VERSION),
            u64_at(copy, at::FEATURES),
            u32_at(copy, at::VERSION),
        );
        if format != (STORE_VERSION, SLICES_FEATURE, VERSION) {
            return Found::Newer(format.2);
        }
        Self::decode_body(copy).map_or(Found::Damaged, Found::Valid)
    }

    fn decode_body(copy: &[u8]) -> Option<Self> {
        let (count, sequence) = (u32_at(copy, at::COUNT) as usize, u64_at(copy, at::SEQUENCE));
        let is_intact = u32_at(copy, at::ENTRIES_CHECKSUM) == crc32c::crc32c(&copy[HEADER..]);
        if !is_intact || count > MOST_SLICES || sequence >= HUGE {
            return None;
        }
        let entries = copy[HEADER..].chunks_exact(ENTRY).take(count);
        let slices: Vec<_> = entries.map(Slice::decode).collect::<Option<_>>()?;
        let mut names = std::collections::BTreeSet::new();
        let makes_sense = slices.is_sorted_by(|one, next| one.extent().end().0 <= next.start)
            && slices.iter().all(|slice| names.insert(&slice.name));
        makes_sense.then_some(Self { sequence, slices })
    }
}
