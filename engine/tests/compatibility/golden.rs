//! Stores and a backup of each released format open whole, and go on.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{env, fs};

use barelog::Store;
use miniz_oxide::{deflate, inflate};
use tempfile::TempDir;

use crate::story::{self, options};

const FILES: [&str; 5] = ["closed", "crashed", "crashed-twice", "salvaged", "backup"];

pub(crate) fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn kept(format: &Path, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/compatibility")
        .join(format)
        .join(name)
        .with_extension("zlib")
}

pub(crate) fn unpack_file(format: &str, name: &str, folder: &Path) {
    let packed = fs::read(kept(format.as_ref(), name)).unwrap();
    fs::write(folder.join(name), inflate::decompress_to_vec_zlib(&packed).unwrap()).unwrap();
}

/// With `BARELOG_KEEP_GOLDEN=NAME`, a file becomes a golden file of the format of that name.
pub(crate) fn keep_if_asked(folder: &Path, name: &str) {
    let Some(format) = env::var_os("BARELOG_KEEP_GOLDEN") else { return };
    let (bytes, place) = (fs::read(folder.join(name)).unwrap(), kept(format.as_ref(), name));
    fs::create_dir_all(place.parent().unwrap()).unwrap();
    let mut file = fs::File::create_new(place).expect("golden files are never replaced");
    file.write_all(&deflate::compress_to_vec_zlib(&bytes, 9)).unwrap();
}

pub(crate) fn unpack(format: &str) -> TempDir {
    let folder = scratch();
    for name in FILES {
        unpack_file(format, name, folder.path());
    }
    folder
}

fn check_all_in(folder: &Path) {
    barelog::restore(folder.join("backup"), folder.join("restored"), options(), |_| ()).unwrap();
    for name in ["closed", "crashed", "crashed-twice", "salvaged", "restored"] {
        eprintln!("{name}");
        let (path, is_salvaged) = (folder.join(name), name == "salvaged");
        let store = Store::open(&path, options().read_only(true)).unwrap();
        assert_eq!(store.recovery().clean, !name.starts_with("crashed"));
        assert_eq!(store.recovery().torn_tail, None);
        story::check(&store, is_salvaged);
        store.close().unwrap();

        let store = Store::open(&path, options()).unwrap();
        let mut writer = store.partition("later").unwrap().writer();
        writer.append(b"a later record").unwrap().wait().unwrap();
        writer.delete().unwrap().wait().unwrap();
        store.close().unwrap();
        assert_eq!(barelog::verify(&path, options(), |_| ()).unwrap().damage, []);
        story::check(&Store::open(&path, options()).unwrap(), is_salvaged);
    }
}

#[test]
fn format_1_opens_whole_and_takes_appends() {
    check_all_in(unpack("format-1").path());
}

#[test]
fn format_1_with_all_its_features_opens_whole_and_takes_appends() {
    check_all_in(unpack("format-1-features").path());
}

#[test]
fn the_golden_store_has_every_kind_of_structure() {
    let (folder, mut kinds) = (unpack("format-1"), BTreeSet::new());
    let note = |structure: barelog::Structure| {
        kinds.insert(structure.kind);
        ControlFlow::Continue(())
    };
    barelog::dump(folder.path().join("crashed"), options(), note).unwrap();
    for kind in ["superblock", "catalog", "index", "span", "group", "entry"] {
        assert!(kinds.contains(kind), "{kind} is not among {kinds:?}");
    }
}

#[test]
fn what_is_written_today_holds_the_same() {
    let folder = scratch();
    story::write(folder.path());
    FILES.into_iter().for_each(|name| keep_if_asked(folder.path(), name));
    check_all_in(folder.path());
}

#[test]
fn a_store_of_format_1_whose_first_mib_is_zeroed_is_refused_and_salvaged() {
    let folder = unpack("format-1");
    let (path, saved) = (folder.path().join("closed"), folder.path().join("saved"));
    let mut bytes = fs::read(&path).unwrap();
    bytes[..1 << 20].fill(0);
    fs::write(&path, &bytes).unwrap();
    let refusal = Store::open_or_create(&path, options()).unwrap_err();
    assert!(matches!(refusal, barelog::Error::Damaged(_)), "{refusal}");
    barelog::salvage(&path, &saved, options(), |_| ()).unwrap();
    story::check(&Store::open(&saved, options()).unwrap(), false);
    assert!(fs::read(&path).unwrap() == bytes);
}

#[test]
fn a_store_of_format_1_gains_no_feature_by_being_written() {
    let folder = unpack("format-1");
    check_all_in(folder.path());
    for name in ["closed", "crashed", "crashed-twice", "salvaged"] {
        let bytes = fs::read(folder.path().join(name)).unwrap();
        let superblocks = bytes.chunks(4096).filter(|block| block.starts_with(b"barelog\0"));
        assert_eq!(superblocks.map(|block| &block[16..24]).collect::<Vec<_>>(), [[0; 8]; 2]);
    }
}
