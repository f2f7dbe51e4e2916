//! What the callers of one partition asked, when, and what they were told.

use std::time::Duration;

/// Names a record, and decides all its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tag {
    pub(super) serial: u32,
    pub(super) size: u32,
}

impl Tag {
    pub(super) const SMALLEST: u32 = size_of::<u32>() as u32;
    /// Stands for bytes that are no tag's. No record has it.
    const GARBLED: Self = Self { serial: 0, size: 0 };

    pub(super) fn bytes(self) -> Vec<u8> {
        let mut bytes = self.serial.to_be_bytes().to_vec();
        bytes.resize(self.size as usize, 0);
        let seed = u64::from(self.serial) << 32 | u64::from(self.size);
        fastrand::Rng::with_seed(seed).fill(&mut bytes[Self::SMALLEST as usize..]);
        bytes
    }

    pub(super) fn of(bytes: &[u8]) -> Self {
        let serial = bytes.first_chunk().copied().map(u32::from_be_bytes);
        let tag = serial.map(|serial| Self { serial, size: bytes.len() as u32 });
        tag.filter(|tag| tag.bytes() == bytes).unwrap_or(Self::GARBLED)
    }
}

/// Its times are those of one clock, from before the request left to after its answer came.
#[derive(Clone, Debug)]
pub(super) struct Operation {
    pub(super) start: Duration,
    pub(super) end: Duration,
    pub(super) request: Request,
    pub(super) outcome: Outcome,
}

#[derive(Clone, Debug)]
pub(super) enum Request {
    Append {
        records: Vec<Tag>,
        expected: Option<u64>,
    },
    Read {
        from: u64,
    },
    Describe,
    Trim {
        before: u64,
    },
    /// No consumer is given the same offset twice.
    SetPosition {
        consumer: u8,
        offset: u64,
    },
    Position {
        consumer: u8,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Stored {
        offset: u64,
    },
    WrongOffset {
        next: u64,
    },
    OutOfRange {
        next: u64,
    },
    Records {
        records: Vec<Tag>,
        next: u64,
    },
    Trimmed {
        first: u64,
    },
    Offsets {
        first: u64,
        next: u64,
    },
    Position(Option<u64>),
    /// It has changed nothing, and never will.
    NotStored,
    /// It took effect once, or will at any later time, or never does.
    Unknown,
}

impl Operation {
    /// The partition's next offset just before it took effect, and just after.
    pub(super) fn next_offsets(&self) -> Option<(u64, u64)> {
        match (&self.request, &self.outcome) {
            (Request::Append { records, .. }, &Outcome::Stored { offset }) => {
                Some((offset, offset + records.len() as u64))
            }
            (
                _,
                &(Outcome::WrongOffset { next }
                | Outcome::OutOfRange { next }
                | Outcome::Records { next, .. }
                | Outcome::Offsets { next, .. }),
            ) => Some((next, next)),
            _ => None,
        }
    }

    pub(super) fn first_offset(&self) -> Option<u64> {
        match self.outcome {
            Outcome::Trimmed { first } | Outcome::Offsets { first, .. } => Some(first),
            _ => None,
        }
    }

    /// Whether its caller was promised that it changed nothing.
    pub(super) fn is_refused(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::NotStored | Outcome::WrongOffset { .. } | Outcome::OutOfRange { .. }
        )
    }
}
