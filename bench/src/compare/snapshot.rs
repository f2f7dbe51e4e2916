//! Puts a killed store back as it was, since opening it recovers it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use crate::files;

/// Makes the folder `copy` equal to `original`, with none of it in the page cache. A file whose
/// length and time are still the original's is not copied again.
pub(super) fn restore(original: &Path, copy: &Path) -> Result<()> {
    let stamp =
        |path: &Path| fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?))).ok();
    for file in files::under(copy) {
        if stamp(&file) != stamp(&original.join(file.strip_prefix(copy)?)) {
            fs::remove_file(file)?;
        }
    }
    for entry in WalkDir::new(original) {
        let entry = entry?;
        let place = copy.join(entry.path().strip_prefix(original)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(place)?;
        } else if !place.exists() {
            fs::copy(entry.path(), &place)?;
            File::open(place)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    files::evict(copy)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn whatever_an_open_changed_added_or_removed_is_put_back() {
        let folder = tempfile::tempdir().unwrap();
        let (original, copy) = (folder.path().join("original"), folder.path().join("copy"));
        fs::create_dir_all(original.join("tables")).unwrap();
        for name in ["tables/changed", "removed"] {
            fs::write(original.join(name), "before").unwrap();
            File::open(original.join(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        restore(&original, &copy).unwrap();
        fs::write(copy.join("tables/changed"), "after!").unwrap();
        fs::rename(copy.join("removed"), copy.join("added")).unwrap();

        restore(&original, &copy).unwrap();
        let found: Vec<_> = files::under(&copy).map(|file| fs::read(file).unwrap()).collect();
        assert_eq!(found, [b"before"; 2]);
        assert!(copy.join("removed").exists());
    }
}
