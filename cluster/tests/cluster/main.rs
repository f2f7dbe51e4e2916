//! Tests of real `barelog-server` processes. [`rig`] starts them and brings their faults about.

mod admission;
mod api;
mod bad_input;
mod bounds;
mod chaos;
mod disks;
mod lifecycle;
mod members;
mod outcomes;
mod recovery;
mod rig;
mod security;
mod stores;
