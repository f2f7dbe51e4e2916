//! The C ABI of barelog.
//!
//! Whatever is `pub` here goes into `include/barelog.h`, with its comment, and is frozen once it is
//! released. `cbindgen.toml` has the rules that hold for every function; they are what the `unsafe`
//! blocks call the header's contract. A pointer to one value arrives as an `Option` of a reference
//! or a box, so that only strings, arrays and versioned structs need `unsafe`.

#![allow(non_camel_case_types, reason = "what C sees has the same name here")]
#![allow(unreachable_pub, reason = "`pub` marks what C sees")]

mod arguments;
mod boundary;
mod status;
mod versioned;

// The header has these in this order.
mod options;

mod store;

mod partition;

mod writer;

mod reservation;

mod batch;

mod token;

mod reader;

mod lists;

mod reports;

mod backup;

mod examine;

mod slices;
