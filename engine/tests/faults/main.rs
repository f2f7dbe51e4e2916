//! Faults that a store must survive, one story each, on a simulated disk.

mod barriers;
mod batches;
mod damage;
mod deallocation;
mod groups;
mod limits;
mod machine;
mod partitions;
mod recovery;
mod rig;
mod torn;
