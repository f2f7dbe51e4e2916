//! The block layer's tests, as one program so that the guest needs only one.

mod allocations;
mod barriers;
mod conformance;
mod files;
mod guest;
mod support;

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
