//! The block layer's tests, as one program so that the guest needs only one.

mod allocations;
mod barriers;
mod block_devices;
mod conformance;
mod driver;
mod files;
mod firmware;
mod guest;
mod host_memory;
mod hosts;
mod model;
mod passthrough;
mod quirks;
mod recovery;
mod released;
mod released_0_2;
mod slices;
mod support;
mod system_calls;
mod vfio;

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
