//! The engine and the commands on an emulated NVMe drive, and `doctor` on this machine.

mod commands;
mod doctor;
mod engine;
mod guest;
mod rocksdb;
mod slices;
