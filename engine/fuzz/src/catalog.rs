//! The first part of an input is a segment's index, and the others are the catalog's pages. The
//! oldest page brings its own header; the later ones get one that names the page before.

use std::sync::LazyLock;

use barelog_nvme::Address;
use barelog_segments::{Blob, Generation};

use crate::exercise::exercise;
use crate::format::catalog::{Contents, PageHeader};
use crate::format::encode;
use crate::format::superblock::Superblock;
use crate::specimen::{SIZE, SPECIMEN, publish};
use crate::{SEPARATOR, parts};

const MOST_PAGES: usize = 8;
/// Each copy of a page gets this much, from the end of the disk down.
const SLOT: usize = 8 << 10;

/// The one index of the real store.
static INDEX: LazyLock<Blob> = LazyLock::new(|| {
    let contents = Contents::decode(&SPECIMEN.pages().concat()).expect("a real catalog");
    let mut segments = contents.partitions.values().flat_map(|(_, found)| found.index.segments());
    segments.next().expect("the store has a segment").spans.clone()
});

/// The real catalog, page by page and as one page.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut start, pages) = (SPECIMEN.bytes(&INDEX.copies[0]), SPECIMEN.pages());
    start.extend(SEPARATOR);
    encode(&mut start, &PageHeader { previous: None, snapshot: true });
    [pages.join(SEPARATOR), pages.concat()].map(|pages| [&start[..], &pages].concat()).into()
}

fn checksum(address: Address, generation: Generation, bytes: &[u8]) -> [u8; 4] {
    let salt = SPECIMEN.superblock.format().salt;
    salt.checksum(address, u64::from(generation.0), bytes).to_le_bytes()
}

/// Returns whether the store was sound.
pub fn run(input: &[u8]) -> bool {
    let (disk, mut parts) = (SPECIMEN.restore(), parts(input));
    let (real, mut index) =
        (SPECIMEN.bytes(&INDEX.copies[0]), parts.next().unwrap_or(&[]).to_vec());
    index.resize(real.len(), 0);
    INDEX.copies.iter().for_each(|copy| SPECIMEN.poke(copy.start(), &index));
    let [old, new] =
        [real, index].map(|bytes| checksum(INDEX.copies[0].start(), INDEX.generation, &bytes));

    let mut catalog = None;
    for (number, part) in parts.take(MOST_PAGES).enumerate() {
        let mut page = Vec::new();
        if catalog.is_some() {
            encode(&mut page, &PageHeader { previous: catalog, snapshot: false });
        }
        page.extend(part);
        page.resize(page.len().clamp(1, SLOT), 0);
        for start in 0..page.len() {
            if page[start..].starts_with(&old) {
                page[start..][..new.len()].copy_from_slice(&new);
            }
        }
        let copies = [1, 2].map(|copy| Address(SIZE - ((2 * number + copy) * SLOT) as u64));
        copies.iter().for_each(|&address| SPECIMEN.poke(address, &page));
        let (generation, mut blob) = (Generation(number as u32), Vec::new());
        let places = copies.map(|address| vec![(address.0, page.len() as u64)]);
        encode(&mut blob, &(generation, checksum(copies[0], generation, &page), places));
        catalog = Some(postcard::from_bytes(&blob).expect("that is how a blob is encoded"));
    }
    publish(disk, &Superblock { catalog, ..SPECIMEN.superblock.clone() });
    exercise(disk)
}
