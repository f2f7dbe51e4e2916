//! What a queue on a simulated disk sees of the other processes.

use std::io;

use super::controller::SharedController;
use crate::neighbours::Neighbours;

pub(super) struct Neighbour(pub(super) SharedController);

impl Neighbours for Neighbour {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().medium.size())
    }

    fn has_writer(&self) -> bool {
        self.0.lock().is_locked()
    }

    fn set_pin(&self, id: u64, through: Option<u64>) {
        let pins = &mut self.0.lock().pins;
        match through {
            Some(through) => pins.insert(id, through),
            None => pins.remove(&id),
        };
    }

    fn is_pinned(&self, number: u64) -> bool {
        self.0.lock().pins.values().any(|&through| through >= number)
    }
}
