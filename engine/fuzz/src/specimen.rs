//! A small real store with one of everything: bodies, compressed frames, a segment, tails, metadata,
//! a retention, a hold, several catalog pages, and groups that no checkpoint covers, the last with a pack.

use std::sync::LazyLock;
use std::time::Duration;

use barelog::polled::{Core, Token};
use barelog::{Batch, Compression, Options, Result, Retention};
use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::{Address, Extent};
use barelog_segments::{Blob, Place};

use crate::encryption::{CLEAR_PREFIX, Key};
use crate::format::catalog::PageHeader;
use crate::format::superblock::{COPIES, Found, LENGTH, Superblock};

pub(crate) const SIZE: u64 = 2 << 20;
pub(crate) static SPECIMEN: LazyLock<Specimen> =
    LazyLock::new(|| Specimen::make().expect("a store can be made"));

pub(crate) struct Specimen {
    disk: Disk,
    image: Vec<u8>,
    /// The same, decrypted.
    clear: Vec<u8>,
    pub(crate) superblock: Superblock,
}

const KEY: [u8; Key::LENGTH] = [7; _];

pub(crate) fn options(seed: u64) -> Options {
    let options = Options::default().seed(seed).memory_budget(8 << 20).body_threshold(200);
    let key = std::env::var_os("BARELOG_FUZZ_ENCRYPTED").map(|_| barelog::Key::new(&KEY));
    key.into_iter().fold(options, Options::key)
}

/// One that drops nothing of the specimen.
pub(crate) fn lenient_retention() -> Retention {
    Retention::default().max_bytes(SIZE).max_age(Duration::from_secs(1 << 40))
}

/// An empty file, for a backup or a copy of a store.
pub(crate) fn blank_file() -> Disk {
    let mut config = Config::default();
    (config.size, config.grows_to, config.volatile_cache, config.reorders) =
        (0, Some(16 * SIZE), false, false);
    Disk::new(config)
}

fn store(core: &mut Core, submit: impl FnOnce(&mut Core) -> Result<Token>) -> Result<()> {
    let token = submit(core)?;
    core.wait_for(&token)
}

impl Specimen {
    fn make() -> Result<Self> {
        let mut config = Config::default();
        (config.size, config.volatile_cache, config.reorders) = (SIZE, false, false);
        let disk = Disk::new(config);
        let core = &mut Core::create(disk.open()?, options(0))?;
        let mut writer = |name| core.partition(name).and_then(|found| core.writer(found));
        let (long, quiet, gone) = (writer("long")?, writer("quiet")?, writer("gone")?);
        for round in 0..20 {
            store(core, |core| core.append(&long, &[round; 200]))?;
            store(core, |core| core.append_many(&long, &[&b"small"[..], b"", &[round]]))?;
        }
        for compression in [Compression::Lz4, Compression::Zstd] {
            store(core, |core| core.submit(Batch::new().set_compression(long, compression)))?;
            store(core, |core| core.append_many(&long, &["a line of text"; 200]))?;
        }
        let mut batch = Batch::new();
        batch.set_retention(quiet, lenient_retention()).set_hold(quiet, "held", 0);
        store(core, |core| core.submit(batch.set_position(long, "reader", 20)))?;
        store(core, |core| core.append(&gone, b"soon deleted"))?;
        store(core, Core::checkpoint)?;
        for round in 0..2 {
            let mut batch = Batch::new();
            batch.append(quiet, b"a tail").set_metadata(quiet, &[b'k', round], b"value");
            store(core, |core| core.submit(batch.append(long, b"newest").trim(long, 2)))?;
            if round == 1 {
                store(core, |core| core.delete(&gone))?;
            }
            store(core, Core::checkpoint)?;
        }

        let new = core.partition("new").and_then(|found| core.writer(found))?;
        store(core, |core| core.append(&new, &[7; 300]))?;
        store(core, |core| core.append_many(&quiet, &["one", "two", "three"]))?;
        let mut batch = Batch::new();
        batch.trim(long, 9).truncate(long, 370).remove_metadata(quiet, b"k\0").delete(new);
        store(core, |core| core.submit(batch.set_metadata(long, b"term", b"7")))?;
        store(core, |core| core.append(&long, &[8; 3000]))?;
        (0..4).try_for_each(|_| core.append(&quiet, &[9; 150]).map(drop))?;
        store(core, |core| core.append(&quiet, b"packed"))?;
        assert!(core.metrics().packed_bytes > 0);
        disk.kill();

        let image = disk.peek(Extent::new(Address(0), SIZE));
        let found = Superblock::decode(COPIES[0], &image).unlock(Some(&Key::new(&KEY)));
        let Ok(Found::Valid(superblock)) = found else {
            unreachable!("the superblock was just written")
        };
        let mut clear = image.clone();
        superblock.key.iter().for_each(|key| key.decrypt_rest(Address(0), &mut clear));
        Ok(Self { disk, image, clear, superblock: *superblock })
    }

    /// The disk, as the store left it.
    pub(crate) fn restore(&self) -> &Disk {
        self.disk.kill();
        self.disk.poke(Address(0), &self.image);
        &self.disk
    }

    pub(crate) fn at(&self, address: Address) -> &[u8] {
        &self.clear[address.0 as usize..]
    }

    /// Writes bytes as the store would, which is not in a superblock's clear prefix.
    pub(crate) fn poke(&self, address: Address, bytes: &[u8]) {
        let Some(key) = &self.superblock.key else { return self.disk.poke(address, bytes) };
        let start = Address((address.0 - CLEAR_PREFIX as u64) / 16 * 16);
        let skipped = (address.0 - start.0) as usize;
        let length = (skipped + bytes.len()).next_multiple_of(16);
        let mut around = self.disk.peek(Extent::new(start, length as u64));
        key.decrypt_rest(start, &mut around);
        around[skipped..][..bytes.len()].copy_from_slice(bytes);
        key.encrypt_rest(start, &mut around);
        self.disk.poke(start, &around);
    }

    pub(crate) fn bytes(&self, place: &Place) -> Vec<u8> {
        let part = |extent: &Extent| &self.at(extent.start)[..extent.length as usize];
        place.extents().iter().flat_map(part).copied().collect()
    }

    /// The records of each page of the catalog, oldest first.
    pub(crate) fn pages(&self) -> Vec<Vec<u8>> {
        let (mut pages, mut next) = (Vec::new(), self.superblock.catalog.clone());
        while let Some(Blob { copies, .. }) = next {
            let bytes = self.bytes(&copies[0]);
            let (header, records) =
                postcard::take_from_bytes::<PageHeader>(&bytes).expect("a real page");
            pages.insert(0, records.to_vec());
            next = header.previous;
        }
        pages
    }
}

pub(crate) fn publish(disk: &Disk, superblock: &Superblock) {
    for address in COPIES {
        let mut block = [0; LENGTH];
        superblock.encode(address, &mut block);
        disk.poke(address, &block);
    }
}
