//! A consumer's position is a register.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Kind, Violation};
use crate::chaos::history::{Operation, Outcome, Request};

/// What the write and the reads of one value prove: it was set by `since`, and not yet replaced at `until`.
#[derive(Clone, Copy, Debug, Default)]
struct Tenure {
    since: Duration,
    until: Duration,
}

pub(super) fn check(history: &[Operation]) -> Vec<Violation> {
    let (mut writes, mut tenures, mut found) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for done in history {
        if let Request::SetPosition { consumer, offset } = done.request {
            writes.insert((consumer, offset), done);
        }
    }
    for done in history {
        let (
            &(Request::SetPosition { consumer, .. } | Request::Position { consumer }),
            &Outcome::Position(value),
        ) = (&done.request, &done.outcome)
        else {
            continue;
        };
        let first = match value.map(|offset| writes.get(&(consumer, offset))) {
            None => Tenure::default(),
            Some(Some(write)) if write.is_refused() => {
                found.push(Kind::Resurrected.shown_by(format!("{done:?} shows {write:?}")));
                continue;
            }
            Some(Some(write)) if write.start <= done.end => {
                Tenure { since: done.end, until: write.start }
            }
            Some(_) => {
                found.push(Kind::Invented.shown_by(format!("{done:?}")));
                continue;
            }
        };
        let tenure = tenures.entry((consumer, value)).or_insert(first);
        *tenure = Tenure { since: tenure.since.min(done.end), until: tenure.until.max(done.start) };
    }

    // Of two values, one must be able to come wholly before the other.
    for (&(consumer, value), one) in &tenures {
        for ((_, rival), other) in tenures.range((consumer, None)..(consumer, value)) {
            if one.since < other.until && other.since < one.until {
                let evidence = format!(
                    "consumer {consumer} had {value:?} in {one:?}, and {rival:?} in {other:?}"
                );
                found.push(Kind::Stale.shown_by(evidence));
            }
        }
    }
    found
}
