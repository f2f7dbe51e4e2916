//! Reads VFIO's answers of variable length, which the kernel and vfio-user lay out alike.

/// An answer in the CPU's byte order. Whatever lies outside it reads as `None`.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl Fields<'_> {
    fn bytes<const N: usize>(self, offset: usize) -> Option<[u8; N]> {
        self.0.get(offset..)?.first_chunk().copied()
    }

    pub(super) fn u16(self, offset: usize) -> Option<u16> {
        self.bytes(offset).map(u16::from_ne_bytes)
    }

    pub(super) fn u32(self, offset: usize) -> Option<u32> {
        self.bytes(offset).map(u32::from_ne_bytes)
    }

    pub(super) fn u64(self, offset: usize) -> Option<u64> {
        self.bytes(offset).map(u64::from_ne_bytes)
    }

    /// The pairs in the capability `id`, from the chain that begins at `offset`. Both address
    /// ranges and mappable areas are a header, a count, padding, and pairs of numbers.
    pub(super) fn pairs(self, mut offset: usize, id: u32) -> Option<Vec<(u64, u64)>> {
        while offset != 0 {
            if u32::from(self.u16(offset)?) == id {
                let pair = |index| {
                    let at = offset + 16 + 16 * index as usize;
                    Some((self.u64(at)?, self.u64(at + 8)?))
                };
                return (0..self.u32(offset + 8)?).map(pair).collect();
            }
            // A chain only runs forward, so this ends.
            offset = Some(self.u32(offset + 4)? as usize).filter(|&next| next > offset)?;
        }
        None
    }
}
