//! Puts the log together from the reads, and holds the appends against it.

use std::collections::{BTreeMap, HashMap};

use super::{Kind, Violation};
use crate::chaos::history::{Operation, Outcome, Request, Tag};

/// Each offset's record, and a read that gave it.
type Log<'a> = BTreeMap<u64, (Tag, &'a Operation)>;

pub(super) fn check(history: &[Operation]) -> Vec<Violation> {
    let mut found = Vec::new();
    let log = assemble(history, &mut found);
    let mut places = HashMap::new();
    for (&offset, &(tag, _)) in &log {
        if let Some(other) = places.insert(tag, offset) {
            found.push(Kind::Doubled.shown_by(format!("{tag:?} is at {other} and at {offset}")));
        }
    }

    let mut authors = BTreeMap::new();
    for done in history {
        let Request::Append { records, expected } = &done.request else { continue };
        let held: Vec<_> = records.iter().map(|tag| places.remove(tag)).collect();
        authors.extend(held.iter().flatten().map(|&offset| (offset, done)));
        let kind = judge(done, *expected, &held);
        found.extend(kind.map(|kind| kind.shown_by(format!("{done:?} is at {held:?}"))));
    }
    for (tag, offset) in places {
        found.push(Kind::Invented.shown_by(format!("{tag:?} at {offset}")));
    }
    found.extend(follows_the_past(history, &authors));
    found
}

fn assemble<'a>(history: &'a [Operation], found: &mut Vec<Violation>) -> Log<'a> {
    let (mut log, mut end) = (Log::new(), 0);
    for done in history {
        end = end.max(done.next_offsets().map_or(0, |(before, _)| before));
        let (Request::Read { from }, Outcome::Records { records, .. }) =
            (&done.request, &done.outcome)
        else {
            continue;
        };
        for (offset, &tag) in (*from..).zip(records) {
            // The later read stays, so that an append that was replaced shows as lost.
            if let Some((other, read)) = log.insert(offset, (tag, done))
                && other != tag
            {
                let (then, now) = (read.end, done.end);
                let evidence =
                    format!("{offset} had {other:?} at {then:?}, and {tag:?} at {now:?}");
                found.push(Kind::Changed.shown_by(evidence));
            }
        }
    }
    if let Some(unread) = (0..end).find(|offset| !log.contains_key(offset)) {
        found.push(Kind::Idle.shown_by(format!("nobody has read offset {unread}, of {end}")));
    }
    log
}

/// `held` has the offset of each of the append's records.
fn judge(append: &Operation, expected: Option<u64>, held: &[Option<u64>]) -> Option<Kind> {
    let lies_at = |first: u64| (first..).zip(held).all(|(offset, &held)| held == Some(offset));
    match (&append.outcome, held.iter().flatten().next()) {
        (&Outcome::Stored { offset }, _) if !lies_at(offset) => Some(Kind::Lost),
        (_, None) => None,
        _ if append.is_refused() => Some(Kind::Resurrected),
        (_, Some(&first)) if !lies_at(first) => Some(Kind::Torn),
        (_, Some(&first)) => expected.filter(|&wanted| wanted != first).map(|_| Kind::Misjudged),
    }
}

/// No append lies before an offset that had been reached when it began. An append whose outcome is
/// unknown has no end, so only this puts it in order.
fn follows_the_past(history: &[Operation], authors: &BTreeMap<u64, &Operation>) -> Vec<Violation> {
    let mut reached: Vec<_> =
        history.iter().filter_map(|done| Some((done.next_offsets()?.1, done))).collect();
    reached.sort_by_key(|&(next, _)| next);
    let (mut first_beyond, mut found) = (None::<&Operation>, Vec::new());
    for (&offset, append) in authors.iter().rev() {
        while let Some((_, done)) = reached.pop_if(|(next, _)| *next > offset) {
            first_beyond = first_beyond.filter(|other| other.end < done.end).or(Some(done));
        }
        if let Some(earlier) = first_beyond.filter(|earlier| earlier.end < append.start) {
            let evidence = format!("{append:?} is at {offset}, and began after {earlier:?}");
            found.push(Kind::Reordered.shown_by(evidence));
        }
    }
    found
}
