//! Tests of real `barelog-server` processes. [`rig`] starts them and brings their faults about.

mod admission;
mod api;
mod backups;
mod bad_input;
mod bounds;
mod chaos;
mod conditions;
mod disks;
mod distance;
mod lifecycle;
mod members;
mod moves;
mod openapi;
mod operations;
mod outcomes;
mod parking;
mod pipelines;
mod placement;
mod policies;
mod rebuilds;
mod recovery;
mod repairs;
mod rig;
mod security;
mod stores;
mod upgrades;
