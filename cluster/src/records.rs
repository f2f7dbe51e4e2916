//! The records of one append.

use std::iter;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The records stay in one buffer from the request to the log, so a batch costs no allocation per record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Records {
    One(Bytes),
    /// Each is its big-endian length and its bytes, as in a request's body.
    Many {
        count: u32,
        framed: Bytes,
    },
    /// The same, but each begins with its big-endian time. Only an import has these.
    Timed {
        count: u32,
        framed: Bytes,
    },
}

impl Records {
    /// The most records in one append, and in one page of a read.
    pub(crate) const MAX_COUNT: u64 = 65_536;

    /// `None` if the last record is cut short.
    pub(crate) fn from_framed(framed: Bytes) -> Option<Self> {
        let (mut rest, mut count) = (&framed[..], 0);
        while !rest.is_empty() {
            let length = rest.try_get_u32().ok()?;
            (rest, count) = (rest.get(length as usize..)?, count + 1);
        }
        Some(Self::Many { count, framed })
    }

    /// `None` if the last record is cut short, or the times decrease.
    pub(crate) fn from_timed(framed: Bytes) -> Option<Self> {
        let (mut rest, mut count, mut last) = (&framed[..], 0, 0);
        while !rest.is_empty() {
            last = rest.try_get_u64().ok().filter(|&time| time >= last)?;
            let length = rest.try_get_u32().ok()?;
            (rest, count) = (rest.get(length as usize..)?, count + 1);
        }
        Some(Self::Timed { count, framed })
    }

    pub(crate) fn count(&self) -> u64 {
        match self {
            Self::One(_) => 1,
            Self::Many { count, .. } | Self::Timed { count, .. } => (*count).into(),
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut Bytes {
        match self {
            Self::One(bytes)
            | Self::Many { framed: bytes, .. }
            | Self::Timed { framed: bytes, .. } => bytes,
        }
    }

    /// The bytes that they take in the log.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::One(bytes)
            | Self::Many { framed: bytes, .. }
            | Self::Timed { framed: bytes, .. } => bytes.len(),
        }
    }

    /// Each record with its own time, or else with that of the round.
    pub(crate) fn each(&self, round: Time) -> impl Iterator<Item = (Time, Bytes)> + use<> {
        let (mut one, mut rest, is_timed) = match self.clone() {
            Self::One(record) => (Some((round, record)), Bytes::new(), false),
            Self::Many { framed, .. } => (None, framed, false),
            Self::Timed { framed, .. } => (None, framed, true),
        };
        iter::from_fn(move || {
            one.take().or_else(|| {
                let time = if is_timed { Time(rest.try_get_u64().ok()?) } else { round };
                let length = rest.try_get_u32().ok()? as usize;
                (length <= rest.len()).then(|| (time, rest.split_to(length)))
            })
        })
    }

    /// The times of the first and of the last record, if they have their own.
    pub(crate) fn times(&self) -> Option<(Time, Time)> {
        let Self::Timed { .. } = self else { return None };
        let mut times = self.each(Time::default()).map(|(time, _)| time);
        times.next().map(|first| (first, times.last().unwrap_or(first)))
    }
}
