//! The command, and the engine on real processes, files and kernel devices.

mod append;
mod backups;
mod bulk;
mod commands;
mod damage;
mod device_errors;
mod file_systems;
mod hosts;
mod images;
mod kills;
mod power_cuts;
mod refusals;
mod repairs;
mod restrictions;
mod servers;
mod slices;
mod space;
mod support;
