//! The records of one append.

use std::iter;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

const LENGTH: usize = size_of::<u32>();

/// The records stay in one buffer from the request to the log, so a batch costs no allocation per record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Records {
    One(Bytes),
    /// Each is its big-endian length and its bytes, as in a request's body.
    Many {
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

    pub(crate) fn from_each(records: &[Vec<u8>]) -> Self {
        let mut framed = Vec::new();
        for record in records {
            framed.put_u32(record.len() as u32);
            framed.put_slice(record);
        }
        Self::Many { count: records.len() as u32, framed: framed.into() }
    }

    pub(crate) fn count(&self) -> u64 {
        match self {
            Self::One(_) => 1,
            Self::Many { count, .. } => (*count).into(),
        }
    }

    /// The bytes that they take in the log.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::One(bytes) | Self::Many { framed: bytes, .. } => bytes.len(),
        }
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = Bytes> + use<> {
        let (mut one, mut rest) = match self.clone() {
            Self::One(record) => (Some(record), Bytes::new()),
            Self::Many { framed, .. } => (None, framed),
        };
        iter::from_fn(move || {
            one.take().or_else(|| {
                let length = (rest.len() >= LENGTH).then(|| rest.get_u32())? as usize;
                (length <= rest.len()).then(|| rest.split_to(length))
            })
        })
    }
}
