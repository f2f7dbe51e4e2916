//! The model's host memory buffer.

use super::controller::{Command, Controller};

/// What it keeps at both ends of the buffer.
const MARK: &[u8] = b"the drive's own";

impl Controller {
    pub(super) fn set_host_memory(&mut self, command: &Command) {
        let (enables, returned) = (command.dwords[11] & 1 == 1, command.dwords[11] & 2 != 0);
        if !enables {
            self.check_host_memory();
            return self.session.host_memory = None;
        }
        assert!(self.session.host_memory.is_none(), "the host memory buffer is enabled twice");
        let (list, page) = (command.qword(13), self.memory.page_size);
        assert_eq!((list % 16, command.dwords[15]), (0, 1), "not one aligned descriptor");
        let (start, pages) = (self.memory.number(list, 8), self.memory.number(list + 8, 8));
        assert_eq!((start % page, pages), (0, command.dwords[12].into()));
        assert!(pages * page >= u64::from(self.config.host_memory.1) * 4096, "less than HMMIN");
        let ends = [start, start + pages * page - MARK.len() as u64];
        if !returned {
            ends.iter().for_each(|&at| self.memory.write(at, MARK));
        }
        self.session.host_memory = Some(ends);
        self.check_host_memory();
        self.seen.host_memory.push((pages * page, returned));
    }

    pub(super) fn check_host_memory(&self) {
        for &at in self.session.host_memory.iter().flatten() {
            assert_eq!(self.memory.read(at, MARK.len()), MARK, "the host memory buffer changed");
        }
    }
}
