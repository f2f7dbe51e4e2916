//! The three quantities. Each has its own type and its own limit, and none adds to another.

use std::ops::{Add, AddAssign, SubAssign};

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u64);

        impl Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                self.0 -= other.0;
            }
        }
    };
}

quantity! {
    /// Bytes that a checkpoint has yet to release, bodies included. It limits admission.
    Retained
}
quantity! {
    /// Padded bytes that a group writes to the ring. It limits how much joins a group.
    WalExtent
}
quantity! {
    /// Payload bytes that a group writes to segments. It limits what one barrier waits for.
    BodyWork
}

/// What a submission adds to a group, or what a group holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The length of the entries, before the header and the padding.
    pub entry_bytes: usize,
    /// The payload of the bodies that the entries refer to.
    pub body_work: BodyWork,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let entry_bytes = self.entry_bytes + other.entry_bytes;
        Self { entry_bytes, body_work: self.body_work + other.body_work }
    }
}

/// The most that one group holds, inclusive. Its first submission always fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupLimits {
    /// The limit on padded bytes in the ring.
    pub wal_extent: WalExtent,
    /// The limit on payload bytes in segments.
    pub body_work: BodyWork,
}
