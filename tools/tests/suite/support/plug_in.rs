//! The build of the RocksDB plug-in, which `tools/check` makes.

use std::path::{Path, PathBuf};

pub(crate) fn built(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("rocksdb");
    let (path, folder) = (folder.join(name), folder.display());
    let build = format!("cmake -S engine/rocksdb -B {folder} -DBARELOG_TESTS=ON");
    assert!(path.exists(), "{name} is missing; run: {build} && cmake --build {folder}");
    path
}
