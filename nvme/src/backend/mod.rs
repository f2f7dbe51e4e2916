//! The back ends. Each implements [`crate::interface::Backend`] and builds a queue on itself.

pub(crate) mod file;
pub mod null;
mod null_medium;
mod queue_config;
pub mod sim;
mod spec;
mod timing;
pub(crate) mod vfio;
