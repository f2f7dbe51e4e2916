//! The layouts and codes of the NVMe base specification and its NVM command set.

pub(super) mod entry;
pub(super) mod health;
pub(super) mod identify;
pub(super) mod register;

/// The size of an Identify structure, and the most that any admin command of ours transfers.
pub(super) const DATA_SIZE: usize = 4096;

/// What an admin command returned.
pub(crate) struct Data(pub(super) Box<[u8; DATA_SIZE]>);

impl Data {
    /// The little-endian number of `size` bytes at `offset`.
    fn number(&self, offset: usize, size: usize) -> u128 {
        self.0[offset..offset + size].iter().rfold(0, |sum, &byte| sum << 8 | u128::from(byte))
    }

    fn u8(&self, offset: usize) -> u8 {
        self.0[offset]
    }

    fn u16(&self, offset: usize) -> u16 {
        self.number(offset, 2) as u16
    }

    fn u32(&self, offset: usize) -> u32 {
        self.number(offset, 4) as u32
    }

    fn bit(&self, offset: usize, bit: usize) -> bool {
        self.0[offset + bit / 8] >> (bit % 8) & 1 == 1
    }

    /// A padded ASCII field. Whatever is not printable becomes `?`, so the text is safe to show.
    fn text(&self, offset: usize, size: usize) -> String {
        let shown = |&byte: &u8| match byte {
            0 => ' ',
            b' '..=b'~' => char::from(byte),
            _ => '?',
        };
        self.0[offset..offset + size].iter().map(shown).collect::<String>().trim().into()
    }
}
