//! The host's memory as the controller sees it, and the rules of physical region pages.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::unistd::{Whence, lseek};

#[derive(Default)]
pub(super) struct Memory {
    pub(super) windows: Vec<(Range<u64>, File)>,
    pub(super) bus_master: bool,
    pub(super) page_size: u64,
}

impl Memory {
    fn find(&self, address: u64, length: usize) -> (&File, u64) {
        assert!(self.bus_master, "DMA is needed, and bus mastering is off");
        assert!(address < 1 << 48, "the address {address:#x} has more than 48 bits");
        let holds =
            |range: &Range<u64>| range.start <= address && address + length as u64 <= range.end;
        let found = self.windows.iter().find(|(range, _)| holds(range));
        let (range, file) =
            found.unwrap_or_else(|| panic!("DMA to {address:#x}, which is not mapped"));
        // The driver fills its memory in when it maps it, and punches a hole when it frees it.
        let at = address - range.start;
        assert_eq!(lseek(file, at as i64, Whence::SeekData), Ok(at as i64), "DMA to freed memory");
        (file, at)
    }

    pub(super) fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let ((file, at), mut bytes) = (self.find(address, length), vec![0; length]);
        file.read_exact_at(&mut bytes, at).unwrap();
        bytes
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) {
        let (file, at) = self.find(address, bytes.len());
        file.write_all_at(bytes, at).unwrap();
    }

    pub(super) fn number(&self, address: u64, length: usize) -> u64 {
        self.read(address, length).iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }

    /// The pieces of memory that a command's PRPs describe, and how many lists were chained.
    pub(super) fn walk(
        &self,
        [first, second]: [u64; 2],
        length: usize,
    ) -> (Vec<(u64, usize)>, usize) {
        let page = self.page_size;
        assert_eq!(first % 4, 0, "PRP1 is not aligned to a dword");
        let mut pieces = vec![(first, length.min((page - first % page) as usize))];
        let (mut rest, mut chained) = (length - pieces[0].1, 0);
        assert!(rest as u64 <= page || second % 512 == 0, "a PRP list is not aligned to 512");
        assert!(rest > 0 || second == 0, "PRP2 is reserved for a transfer within one page");
        let mut list = (rest as u64 > page).then_some(second);
        while rest > 0 {
            let mut address = second;
            if let Some(slot) = &mut list {
                assert_eq!(*slot % 8, 0, "a PRP list is not aligned to a qword");
                if (*slot + 8) % page == 0 && rest as u64 > page {
                    *slot = self.number(*slot, 8);
                    assert_eq!(*slot % page, 0, "a chained PRP list does not begin a page");
                    chained += 1;
                }
                address = self.number(*slot, 8);
                *slot += 8;
            }
            assert_eq!(address % page, 0, "a later PRP entry has an offset");
            pieces.push((address, rest.min(page as usize)));
            rest -= rest.min(page as usize);
        }
        // Like several real controllers, it reads on past the end of a list.
        list.inspect(|&end| drop(self.read(end, 8)));
        (pieces, chained)
    }
}
