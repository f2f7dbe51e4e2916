//! Decides whether one partition, on one machine that never fails, could have given a history.
//!
//! Offsets put the appends in one order, and every value is written only once. So nothing has to be
//! searched for: it is enough that this order agrees with the reads and with the clock.

mod log;
mod positions;
mod tests;

use std::time::Duration;

use super::history::{Operation, Outcome, Request};

#[derive(Debug)]
pub(super) struct Violation {
    pub(super) kind: Kind,
    pub(super) evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// An acknowledged append is not where it was said to be.
    Lost,
    Doubled,
    /// An append lies before what had ended when it began.
    Reordered,
    /// A write that was *not stored* is there.
    Resurrected,
    /// An answer lacks what had ended when its request began.
    Stale,
    /// Two reads of one offset differ.
    Changed,
    /// Something was read that nobody wrote.
    Invented,
    /// A batch is there in part, or not in one piece.
    Torn,
    /// A conditional append was stored although its condition failed, or refused although it held.
    Misjudged,
    /// The history has too little in it to show the above.
    Idle,
}

impl Kind {
    fn shown_by(self, evidence: String) -> Violation {
        Violation { kind: self, evidence }
    }
}

/// The history must have a read of every offset, the last of them after all acknowledgements. It
/// needs `enough` acknowledged appends, and as many reads that returned records.
pub(super) fn check(history: &[Operation], enough: usize) -> Vec<Violation> {
    let mut found = log::check(history);
    found.extend(positions::check(history));
    found.extend(never_goes_back(history, Operation::next_offsets));
    found.extend(never_goes_back(history, |done| done.first_offset().map(|first| (first, first))));
    found.extend(history.iter().filter_map(|done| has_a_trim(history, done)));
    found.extend(history.iter().filter_map(is_complete));
    found.extend(did_enough(history, enough));
    found
}

/// `offsets` gives a rising offset of the partition's, as it was before and after an operation.
fn never_goes_back(
    history: &[Operation],
    offsets: impl Fn(&Operation) -> Option<(u64, u64)>,
) -> Vec<Violation> {
    let mut seen: Vec<_> = history.iter().filter_map(|done| Some((done, offsets(done)?))).collect();
    seen.sort_by_key(|(done, _)| done.end);
    // When the offset was first known to be so high, and from what.
    let mut highs: Vec<(Duration, u64, &Operation)> = Vec::new();
    let mut found = Vec::new();
    for (done, (before, after)) in seen {
        let known = highs[..highs.partition_point(|&(end, ..)| end < done.start)].last();
        if let Some((.., earlier)) = known.filter(|&&(_, high, _)| high > before) {
            let kind = if after > before { Kind::Reordered } else { Kind::Stale };
            found.push(kind.shown_by(format!("{done:?} began after {earlier:?}")));
        }
        if highs.last().is_none_or(|&(_, high, _)| high < after) {
            highs.push((done.end, after, done));
        }
    }
    found
}

fn has_a_trim(history: &[Operation], done: &Operation) -> Option<Violation> {
    let first = done.first_offset().filter(|&first| first > 0)?;
    let asks = |trim: &&Operation| {
        matches!(trim.request, Request::Trim { before } if before == first)
            && trim.start <= done.end
    };
    let mut trims = history.iter().filter(asks).peekable();
    let kind = if trims.peek().is_some() { Kind::Resurrected } else { Kind::Invented };
    trims.all(Operation::is_refused).then(|| kind.shown_by(format!("the trim behind {done:?}")))
}

/// An answer must agree with itself.
fn is_complete(done: &Operation) -> Option<Violation> {
    let kind = match (&done.request, &done.outcome) {
        (Request::Append { expected: Some(wanted), .. }, Outcome::WrongOffset { next })
            if next == wanted =>
        {
            Kind::Misjudged
        }
        (Request::Read { from }, Outcome::Records { records, next })
            if records.is_empty() && from < next =>
        {
            Kind::Lost
        }
        (Request::Read { from }, Outcome::Trimmed { first }) if first <= from => Kind::Lost,
        (Request::Trim { before }, Outcome::Offsets { first, .. }) if first < before => Kind::Lost,
        _ => return None,
    };
    Some(kind.shown_by(format!("{done:?}")))
}

fn did_enough(history: &[Operation], enough: usize) -> Option<Violation> {
    let outcomes = || history.iter().map(|done| &done.outcome);
    let appends = outcomes().filter(|outcome| matches!(outcome, Outcome::Stored { .. })).count();
    let reads = outcomes()
        .filter(
            |outcome| matches!(outcome, Outcome::Records { records, .. } if !records.is_empty()),
        )
        .count();
    (appends.min(reads) < enough).then(|| {
        Kind::Idle.shown_by(format!("{appends} appends and {reads} reads, of {enough} each"))
    })
}
