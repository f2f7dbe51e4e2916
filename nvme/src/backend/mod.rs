//! The back ends. Each implements [`crate::interface::Backend`] and builds a queue on itself.

pub(crate) mod file;
pub mod null;
pub mod sim;
mod timing;
pub(crate) mod vfio;
