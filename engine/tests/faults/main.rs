//! Faults that a store must survive, one story each, on a simulated disk.

mod backups;
mod barriers;
mod batches;
mod damage;
mod deallocation;
mod groups;
mod limits;
mod machine;
mod partitions;
mod recovery;
mod restores;
mod rig;
mod scrubs;
mod torn;
