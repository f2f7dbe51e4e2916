//! A small real store with one of everything: bodies, a segment, tails, metadata, several catalog
//! pages, and groups that no checkpoint covers, the last with a pack.

use std::sync::LazyLock;

use barelog::polled::{Core, Token};
use barelog::{Batch, Options, Result};
use barelog_nvme::sim::{Config, Disk};
use barelog_nvme::{Address, Extent};
use barelog_segments::{Blob, Place};

use crate::format::catalog::PageHeader;
use crate::format::superblock::{COPIES, Found, LENGTH, Superblock};

pub(crate) const SIZE: u64 = 2 << 20;
pub(crate) static SPECIMEN: LazyLock<Specimen> =
    LazyLock::new(|| Specimen::make().expect("a store can be made"));

pub(crate) struct Specimen {
    disk: Disk,
    image: Vec<u8>,
    pub(crate) superblock: Superblock,
}

pub(crate) fn options(seed: u64) -> Options {
    Options::default().seed(seed).memory_budget(8 << 20).body_threshold(200)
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
        batch.trim(long, 9).truncate(long, 70).remove_metadata(quiet, b"k\0").delete(new);
        store(core, |core| core.submit(batch.set_metadata(long, b"term", b"7")))?;
        store(core, |core| core.append(&long, &[8; 300]))?;
        (0..4).try_for_each(|_| core.append(&quiet, &[9; 150]).map(drop))?;
        store(core, |core| core.append(&quiet, b"packed"))?;
        assert!(core.metrics().packed_bytes > 0);
        disk.kill();

        let image = disk.peek(Extent::new(Address(0), SIZE));
        let Found::Valid(superblock) = Superblock::decode(COPIES[0], &image) else {
            unreachable!("the superblock was just written")
        };
        Ok(Self { disk, image, superblock: *superblock })
    }

    /// The disk, as the store left it.
    pub(crate) fn restore(&self) -> &Disk {
        self.disk.kill();
        self.disk.poke(Address(0), &self.image);
        &self.disk
    }

    pub(crate) fn at(&self, address: Address) -> &[u8] {
        &self.image[address.0 as usize..]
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
