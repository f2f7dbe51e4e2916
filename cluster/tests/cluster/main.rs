//! Tests of real `barelog-server` processes. [`rig`] starts them and brings their faults about.

mod chaos;
mod recovery;
mod rig;
