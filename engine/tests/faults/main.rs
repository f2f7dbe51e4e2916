//! Faults that a store must survive, one story each, on a simulated disk.

mod backups;
mod barriers;
mod batches;
mod damage;
mod deallocation;
mod groups;
mod growth;
mod handovers;
mod installs;
mod limits;
mod machine;
mod marks;
mod misuse;
mod pacing;
mod partitions;
mod quiet_partitions;
mod reading;
mod recovery;
mod reports;
mod reservations;
mod restores;
mod retention;
mod rig;
mod salvages;
mod scrubs;
mod torn;
