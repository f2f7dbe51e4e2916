"""Finds circles of imports between the modules of a Rust crate. tools/check-imports runs it."""
