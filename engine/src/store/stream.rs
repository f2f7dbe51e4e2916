//! Records as a `Stream`.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::Records;
use crate::{Record, Result};

/// [`Records`] as a [`Stream`]. It is a type of its own, so that `next` has one meaning on each.
#[derive(Debug)]
#[must_use = "nothing is read until it is polled"]
pub struct RecordStream(Records);

impl Records {
    /// The same records, as a [`Stream`].
    pub fn into_stream(self) -> RecordStream {
        RecordStream(self)
    }
}

impl Stream for RecordStream {
    type Item = Result<Record>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().0.poll_next(context)
    }
}
