//! An input is a backup: a full one if its first byte is even, and otherwise an incremental one on top
//! of a real base. Its version and length follow, which are mended, and then its stream. It is in clear.

use std::sync::LazyLock;

use barelog::polled::Core;
use barelog::{Result, restore_chain, verify};
use barelog_nvme::sim::Disk;
use barelog_nvme::{Address, Extent};

use crate::format::BACKUP_MAGIC;
use crate::mend;
use crate::specimen::{SPECIMEN, blank_file, options};

/// Where the stream begins, in versions 1 and 2.
const STREAM: [usize; 2] = [20, 112];
const LENGTH: usize = 16;
const CHECKED_FROM: usize = 12;
const PADDING: usize = 4096;

/// The bytes of a full backup, and of an incremental one.
static REAL: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| make().expect("backups can be made"));

fn make() -> Result<[Vec<u8>; 2]> {
    assert!(SPECIMEN.superblock.key.is_none(), "this target runs without encryption");
    let (mut core, [full, later]) =
        (Core::open(SPECIMEN.restore().open()?, options(1))?, [(); 2].map(|()| blank_file()));
    let checkpoint = |core: &mut Core| core.checkpoint().and_then(|token| core.wait_for(&token));
    checkpoint(&mut core)?;
    core.snapshot()?.backup(full.open()?, |_| {})?;
    for name in ["long", "later"] {
        let writer = core.partition(name).and_then(|found| core.writer(found))?;
        drop(core.append(&writer, b"after the base")?);
    }
    checkpoint(&mut core)?;
    core.snapshot()?.backup_since(full.open()?, later.open()?, |_| {})?;
    Ok([full, later].map(|disk| disk.peek(Extent::new(Address(0), disk.size()))))
}

/// The streams of the two real backups.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(kind, chunk): (usize, &Vec<u8>)| {
        let length = u32::from_le_bytes(*chunk[LENGTH..].first_chunk().expect("it has a header"));
        [&[kind as u8][..], &[0; 8], &chunk[STREAM[kind]..length as usize]].concat()
    };
    REAL.iter().enumerate().map(seed).collect()
}

/// A backup that is restored must give a sound store. Returns whether it was.
pub fn run(input: &[u8]) -> bool {
    let Some(([kind, fields @ ..], stream)) = input.split_first_chunk::<9>() else { return false };
    let kind = usize::from(kind % 2);
    let header = [0, kind as u32 + 1, (STREAM[kind] + stream.len()) as u32].map(u32::to_le_bytes);
    let mut chunk = [&BACKUP_MAGIC[..], header.as_flattened()].concat();
    mend(&mut chunk[CHECKED_FROM..], fields);
    chunk.resize(STREAM[kind], 0);
    chunk.extend(stream);
    chunk.resize(chunk.len().next_multiple_of(PADDING), 0);
    let checksum = crc32c::crc32c(&chunk[CHECKED_FROM..]);
    chunk[BACKUP_MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());

    let (chain, target) = (
        Vec::from_iter(REAL[..kind].iter().chain([&chunk]).map(|bytes| holding(bytes))),
        blank_file(),
    );
    let queue = |disk: &Disk| disk.open().expect("the last open has ended");
    let restored = restore_chain(
        chain.iter().map(queue),
        queue(&target),
        options(1).wal_size(1 << 20),
        |_| {},
    );
    if restored.is_ok() {
        let found = verify(queue(&target), options(2), |_| {}).expect("it was restored");
        assert_eq!(found.damage, []);
    }
    restored.is_ok()
}

fn holding(bytes: &[u8]) -> Disk {
    let mut config = barelog_nvme::sim::Config::default();
    config.size = bytes.len() as u64;
    let disk = Disk::new(config);
    disk.poke(Address(0), bytes);
    disk
}
