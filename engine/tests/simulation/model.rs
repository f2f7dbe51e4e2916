//! What a store is known to hold, and what may yet turn out to be stored.

use std::collections::{BTreeMap, BTreeSet};

use barelog::Error;
use barelog::polled::Token;

use crate::contents::{Change, Partition, Payload, Time};

/// Partitions are numbered, and their names come from that.
pub type Name = u8;

pub fn text_of(name: Name) -> String {
    format!("partition {name}")
}

/// A submission whose fate is not known yet.
#[derive(Debug)]
pub struct Submission {
    /// A creation has none: it is known to be stored once anything after it is.
    pub token: Option<Token>,
    pub changes: Vec<(Name, Change)>,
}

impl Submission {
    pub fn is_install(&self) -> bool {
        matches!(self.changes.last(), Some((_, Change::Install(_))))
    }

    pub fn names(&self) -> BTreeSet<Name> {
        self.changes.iter().map(|(name, _)| *name).collect()
    }
}

#[derive(Debug)]
pub struct Model {
    /// By name, all that is known to be stored.
    pub stored: Vec<Option<Partition>>,
    /// In the order of submission.
    pub undecided: Vec<Submission>,
    /// The time of day when it was last brought up to date.
    pub now: Time,
    /// By name and offset, every record that was ever stored.
    pub history: BTreeMap<(Name, u64), Vec<Payload>>,
}

impl Model {
    pub fn new(partitions: u8) -> Self {
        Self {
            stored: vec![None; partitions.into()],
            undecided: Vec::new(),
            now: 0,
            history: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, submission: &Submission) {
        for (name, change) in &submission.changes {
            self.store(*name, change);
        }
    }

    fn store(&mut self, name: Name, change: &Change) {
        let slot = &mut self.stored[usize::from(name)];
        change.apply(slot, self.now);
        let added = match change {
            Change::Append(append) => append.payloads.len(),
            Change::Install(contents) => contents.records.len(),
            _ => 0,
        };
        for (offset, record) in slot.iter().flat_map(Partition::numbered).rev().take(added) {
            self.history.entry((name, offset)).or_default().push(record.payload);
        }
    }

    /// The changes of one partition that are undecided, in order.
    pub fn pending(&self, name: Name) -> impl Iterator<Item = &Change> {
        let changes = self.undecided.iter().flat_map(|submission| &submission.changes);
        changes.filter(move |(other, _)| *other == name).map(|(_, change)| change)
    }

    /// A partition as it will be if all that is undecided is stored.
    pub fn head(&self, name: Name) -> Option<Partition> {
        let mut head = self.stored[usize::from(name)].clone();
        self.pending(name).for_each(|change| change.apply(&mut head, self.now));
        head
    }

    /// Applies what is now known to be stored, forgets what is not stored, and checks the order
    /// of the outcomes. Returns how many were stored, and the errors of the others.
    pub fn settle(
        &mut self,
        mut before_change: impl FnMut(Name, &Change, Option<&Partition>),
    ) -> (u64, Vec<Error>) {
        let (mut behind_unresolved, mut behind_unknown) = (BTreeSet::new(), BTreeSet::new());
        let (mut stored, mut failures) = (0, Vec::new());
        for submission in std::mem::take(&mut self.undecided) {
            let (names, outcome) =
                (submission.names(), submission.token.as_ref().map(Token::outcome));
            let Some(Some(outcome)) = outcome else {
                behind_unresolved.extend(names.iter().copied().filter(|_| outcome.is_some()));
                self.undecided.push(submission);
                continue;
            };
            assert!(
                names.is_disjoint(&behind_unresolved),
                "a token resolved before an earlier one of its partition"
            );
            if let Err(error) = outcome {
                if error.is_unknown() {
                    behind_unknown.extend(names);
                    self.undecided.push(submission);
                }
                failures.push(error);
                continue;
            }
            assert!(
                names.is_disjoint(&behind_unknown),
                "a submission is stored behind one that may not be"
            );
            let creations: Vec<_> = self
                .undecided
                .extract_if(.., |earlier| !earlier.names().is_disjoint(&names))
                .collect();
            for (name, change) in
                creations.iter().chain([&submission]).flat_map(|known| &known.changes)
            {
                before_change(*name, change, self.stored[usize::from(*name)].as_ref());
                self.store(*name, change);
            }
            stored += 1;
        }
        (stored, failures)
    }

    /// Which of the undecided submissions a store holds, given for each partition whether a state
    /// is the one that it shows. The choice must be of whole submissions, and a prefix of each
    /// partition's.
    pub fn explain(&self, shows: impl Fn(Name, Option<&Partition>) -> bool) -> Option<Vec<bool>> {
        let mut fits = Vec::new();
        for (name, stored) in (0..).zip(&self.stored) {
            let mut state = stored.clone();
            let mut by_prefix = vec![shows(name, state.as_ref())];
            for submission in
                self.undecided.iter().filter(|submission| submission.names().contains(&name))
            {
                let own = submission.changes.iter().filter(|(other, _)| *other == name);
                own.for_each(|(_, change)| change.apply(&mut state, self.now));
                by_prefix.push(shows(name, state.as_ref()));
            }
            fits.push(by_prefix);
        }

        // If two choices fit, so does their union. So drop what cannot be there until all fits.
        let mut chosen = vec![true; self.undecided.len()];
        let names: Vec<_> = self.undecided.iter().map(Submission::names).collect();
        loop {
            let before = chosen.clone();
            for (name, by_prefix) in (0..).zip(&fits) {
                let own: Vec<_> =
                    (0..names.len()).filter(|&index| names[index].contains(&name)).collect();
                let most = own.iter().take_while(|&&index| chosen[index]).count();
                let length = by_prefix[..=most].iter().rposition(|&fits| fits)?;
                own[length..].iter().for_each(|&index| chosen[index] = false);
            }
            if chosen == before {
                return Some(chosen);
            }
        }
    }
}
