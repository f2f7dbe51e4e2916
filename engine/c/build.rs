//! Gives the shared library its soname, which changes with the major version.

fn main() {
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libbarelog.so.{major}");
    println!("cargo::rerun-if-changed=build.rs");
}
