//! Records that travel in one append.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use http::Method;

use super::receipt::Outcomes;
use crate::call::{Call, Replay};
use crate::target::Target;
use crate::{Result, records};

pub(super) const LENGTH: usize = size_of::<u32>();

pub(super) struct Batch {
    /// Each record's length and its bytes.
    body: Bytes,
    count: u64,
    outcomes: Arc<Outcomes>,
    /// An attempt under its present session and number may have taken effect.
    pub(super) is_in_doubt: bool,
}

impl Batch {
    pub(super) fn new(body: Bytes, count: u64, outcomes: Arc<Outcomes>) -> Self {
        Self { body, count, outcomes, is_in_doubt: false }
    }

    pub(super) fn size(&self) -> usize {
        self.body.len()
    }

    pub(super) fn can_be_split(&self) -> bool {
        self.count > 1
    }

    /// Without a batch's framing, one record may be as large as the server's limit.
    pub(super) fn call(&self, target: &Target) -> Call {
        let (route, media_type, body) = match self.count {
            1 => ("/records", "application/octet-stream", self.body.slice(LENGTH..)),
            _ => ("/batches", records::MEDIA_TYPE, self.body.clone()),
        };
        Call::new(Method::POST, target.path(route), Replay::Guarded).body(media_type, body)
    }

    /// Takes the first records off as a batch of at most so many bytes, or of one record, unless that
    /// would be all of them.
    pub(super) fn split_to(&mut self, limit: usize) -> Option<Self> {
        if self.size() <= limit || !self.can_be_split() {
            return None;
        }
        let (mut size, mut count) = (0, 0);
        loop {
            let end = size + LENGTH + (&self.body[size..]).get_u32() as usize;
            if count > 0 && end > limit {
                self.count -= count;
                return Some(Self::new(
                    self.body.split_to(size),
                    count,
                    Arc::clone(&self.outcomes),
                ));
            }
            (size, count) = (end, count + 1);
        }
    }

    pub(super) fn resolve(self, first_offset: Result<u64>) {
        self.outcomes.resolve(self.count, first_offset);
    }
}
