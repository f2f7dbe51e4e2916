//! Finds all that is left of the groups in a damaged ring. Unlike replay, it stops at nothing.

use std::ops::Range;

use crate::header::{Found, Header};
use crate::map::{self, Map};
use crate::sizes::HEADER;
use crate::{Echo, GroupSequence, Handover, OpenId, Ring, echo};

/// What is left of one group.
#[derive(Clone, Debug)]
pub struct Remains<'a> {
    /// Which it is.
    pub sequence: GroupSequence,
    /// Where it lies.
    pub positions: Range<u64>,
    /// Every group before this one was proven, as far as this one can tell.
    pub watermark: GroupSequence,
    /// Its entries, damaged or not.
    pub entries: &'a [u8],
    /// The runs of them that are intact. Each begins with a submission, and may end inside one.
    pub intact: Vec<Range<usize>>,
    /// The echoes that it carries, unless they are damaged.
    pub echoes: Option<Vec<Echo<&'a [u8]>>>,
    /// Whether every echo of the groups before its watermark is in it or an earlier group.
    pub ends_echoes: bool,
}

impl Remains<'_> {
    /// Whether all its entries are intact.
    pub fn is_whole(&self) -> bool {
        self.intact.iter().map(Range::len).sum::<usize>() == self.entries.len()
    }
}

/// The groups of `open`, and of its handover, in `lap`: the ring's bytes from the position `start`
/// on. Those that a handover copied come twice.
pub fn remains<'a>(
    ring: &Ring,
    (open, handover): (OpenId, Option<&Handover>),
    start: u64,
    lap: &'a [u8],
) -> Vec<Remains<'a>> {
    let (mut found, mut at, mut vacant_from) = (Vec::new(), 0, 0);
    while at < lap.len() {
        let position = start + at as u64;
        let open = handover.filter(|it| position < it.skipped.end).map_or(open, |it| it.earlier);
        let after = at + ring.block_size as usize;
        let group = match Header::find(ring, open, position, &lap[at..]) {
            Found::Header(header) => with_header(ring, open, &header, position, &lap[at..]),
            _ => without_header(ring, open, start + after as u64, &lap[vacant_from..after]),
        };
        at = after;
        if let Some(group) = group {
            at = (group.positions.end - start) as usize;
            vacant_from = at;
            found.push(group);
        }
    }
    found
}

fn with_header<'a>(
    ring: &Ring,
    open: OpenId,
    header: &Header,
    position: u64,
    bytes: &'a [u8],
) -> Option<Remains<'a>> {
    let positions = position..header.end(ring).position;
    let group = bytes.get(..(positions.end - position) as usize)?;
    let (entries, padding) = group[HEADER..].split_at(header.entry_bytes());
    let intact = if header.matches(entries) {
        Vec::from_iter(Some(0..entries.len()))
    } else if let Some(map) = Map::find(ring, open, group, positions.end) {
        map.intact(ring, entries)
    } else {
        let leading = map::leading(ring, entries.len());
        Vec::from_iter(header.matches_leading(&entries[leading.clone()]).then_some(leading))
    };
    Some(Remains {
        sequence: header.sequence(),
        positions,
        watermark: header.watermark(),
        entries,
        intact,
        echoes: echo::read(header.echoed(), padding),
        ends_echoes: !header.echoed().behind,
    })
}

/// The group that ends where `bytes` do, which is at the position `end`.
fn without_header<'a>(ring: &Ring, open: OpenId, end: u64, bytes: &'a [u8]) -> Option<Remains<'a>> {
    let map = Map::find(ring, open, bytes, end)?;
    let entries = &bytes[bytes.len() - (end - map.position) as usize + HEADER..][..map.entry_bytes];
    Some(Remains {
        sequence: map.sequence,
        positions: map.position..end,
        watermark: GroupSequence::default(),
        entries,
        intact: map.intact(ring, entries),
        echoes: None,
        ends_echoes: false,
    })
}
