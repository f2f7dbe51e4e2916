//! Reading a store beside its *owner*, the open that writes it, which may be in another process.
//!
//! The reader takes no lock and needs no help. Every structure has a checksum that covers its address
//! and its generation, so what the owner has overwritten never passes for what was there. It looks
//! like damage instead, and the owner reuses space only after it has published a superblock. So
//! whatever looks like damage is believed only if a newer state of the store shows it too.
//!
//! A [`View`] is the store at one moment. A [`Follower`] keeps an open store up to date, and
//! [`examine`] runs a verification or a backup on a view whose space is pinned.

mod examine;
mod follower;
mod following;
mod view;

pub(crate) use self::examine::{Examined, examine};
pub(crate) use self::follower::{Follower, Update};
pub(crate) use self::following::Following;
