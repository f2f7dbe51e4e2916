//! The command, and the engine on real processes, files and kernel devices.

mod append;
mod bulk;
mod commands;
mod damage;
mod hosts;
mod images;
mod kills;
mod refusals;
mod restrictions;
mod support;
