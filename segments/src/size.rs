//! How much space some spans take, and would take without compression.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::span::{split, widen};

/// The size of spans, in bytes. Its arithmetic saturates, since the numbers come from a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u128", into = "u128")]
pub struct Size {
    /// What they take.
    pub stored: u64,
    /// How much more they would take if no frame were compressed.
    pub saved: u64,
}

impl Size {
    /// What they would take if no frame were compressed.
    pub fn original(self) -> u64 {
        self.stored.saturating_add(self.saved)
    }
}

impl Span {
    /// Its size.
    pub fn size(&self) -> Size {
        Size { stored: self.place.length() as u64, saved: self.saved.into() }
    }
}

impl From<u128> for Size {
    fn from(wide: u128) -> Self {
        let (stored, saved) = split(wide);
        Self { stored, saved }
    }
}

impl From<Size> for u128 {
    fn from(size: Size) -> Self {
        widen(size.stored, size.saved)
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            stored: self.stored.saturating_add(other.stored),
            saved: self.saved.saturating_add(other.saved),
        }
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            stored: self.stored.saturating_sub(other.stored),
            saved: self.saved.saturating_sub(other.saved),
        }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
