//! What a store should hold, in the plainest terms.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use barelog::Error;
use barelog::polled::Token;

/// Partitions are numbered, and their names come from that.
pub type Name = u8;

pub fn text_of(name: Name) -> String {
    format!("partition {name}")
}

/// Stands for the bytes of a record, which follow from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    pub id: u64,
    pub length: usize,
}

impl Payload {
    /// Every eighth payload is zeros.
    fn words(self) -> impl Iterator<Item = [u8; 8]> {
        let factor =
            if self.id.is_multiple_of(8) { 0 } else { self.id.wrapping_mul(0x9e37_79b9_7f4a_7c15) };
        (1..).map(move |index: u64| index.wrapping_mul(factor).to_be_bytes())
    }

    pub fn bytes(self) -> Vec<u8> {
        let mut bytes =
            self.words().take(self.length.div_ceil(8)).collect::<Vec<_>>().into_flattened();
        bytes.truncate(self.length);
        bytes
    }

    pub fn matches(self, bytes: &[u8]) -> bool {
        let ((whole, rest), mut words) = (bytes.as_chunks::<8>(), self.words());
        bytes.len() == self.length
            && whole.iter().zip(&mut words).all(|(found, expected)| *found == expected)
            && words.next().is_some_and(|last| last.starts_with(rest))
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Create,
    /// With the offset that the store gave the first, where the caller learns that.
    Append(Vec<Payload>, Option<u64>),
    Trim(u64),
    Truncate(u64),
    Delete,
    SetMetadata(Vec<u8>, Option<Vec<u8>>),
}

#[derive(Clone, Debug, Default)]
pub struct Partition {
    pub first: u64,
    pub records: VecDeque<Payload>,
    pub metadata: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Partition {
    pub fn offsets(&self) -> Range<u64> {
        self.first..self.first + self.records.len() as u64
    }

    pub fn get(&self, offset: u64) -> Option<Payload> {
        self.records.get(offset.checked_sub(self.first)? as usize).copied()
    }
}

impl Change {
    pub fn apply(&self, slot: &mut Option<Partition>) {
        if let Self::Create = self {
            return assert!(slot.replace(Partition::default()).is_none(), "created twice");
        }
        let partition =
            slot.as_mut().expect("a change was stored in a partition that is not there");
        let Range { start: first, end: next } = partition.offsets();
        match self {
            Self::Append(payloads, given) => {
                assert_eq!(
                    given.unwrap_or(next),
                    next,
                    "a stored record is not at the offset that it was given"
                );
                partition.records.extend(payloads);
            }
            &Self::Trim(before) => {
                partition.records.drain(..(before.clamp(first, next) - first) as usize);
                partition.first = first.max(before);
            }
            &Self::Truncate(from) => {
                partition.records.truncate(from.saturating_sub(first) as usize)
            }
            Self::SetMetadata(key, Some(value)) => {
                drop(partition.metadata.insert(key.clone(), value.clone()))
            }
            Self::SetMetadata(key, None) => drop(partition.metadata.remove(key)),
            Self::Delete | Self::Create => *slot = None,
        }
    }
}

/// A submission whose fate is not known yet.
#[derive(Debug)]
pub struct Submission {
    /// A creation has none: it is known to be stored once anything after it is.
    pub token: Option<Token>,
    pub changes: Vec<(Name, Change)>,
}

impl Submission {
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
}

impl Model {
    pub fn new(partitions: u8) -> Self {
        Self { stored: vec![None; partitions.into()], undecided: Vec::new() }
    }

    pub fn apply(&mut self, submission: &Submission) {
        for (name, change) in &submission.changes {
            change.apply(&mut self.stored[usize::from(*name)]);
        }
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
                let slot = &mut self.stored[usize::from(*name)];
                before_change(*name, change, slot.as_ref());
                change.apply(slot);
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
                own.for_each(|(_, change)| change.apply(&mut state));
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
