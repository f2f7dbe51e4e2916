//! The command, and the engine on real processes, files and kernel devices.

mod append;
mod backups;
mod bulk;
mod commands;
mod damage;
mod device_errors;
mod file_systems;
mod first_release;
mod hosts;
mod images;
mod keys;
mod kills;
mod live;
mod power_cuts;
mod reading;
mod refusals;
mod repairs;
mod restrictions;
mod servers;
mod slices;
mod space;
mod support;
