//! The back ends. Each implements [`crate::interface::Backend`] and builds a queue on itself.

pub(crate) mod file;
pub mod null;
mod null_medium;
pub(crate) mod passthrough;
mod queue_config;
mod ring;
pub mod sim;
mod spec;
mod sysfs;
mod timing;
pub(crate) mod vfio;
