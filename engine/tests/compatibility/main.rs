//! What a release stored, and a program that was written against it, work in every later one.
//!
//! Nothing here is ever changed to suit the engine. A new format or call is added beside the old.

mod api;
mod api_0_2;
mod encrypted;
mod golden;
mod packs;
mod story;
mod upgrade;
