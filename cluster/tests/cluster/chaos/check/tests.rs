//! The checker finds each kind of violation, and allows all that a caller must expect.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Kind, check};
use crate::chaos::history::Outcome::{NotStored, Stored, Unknown};
use crate::chaos::history::{Operation, Outcome, Request, Tag};

type Step = (Request, Outcome);

fn tags(serials: &[u32]) -> Vec<Tag> {
    serials.iter().map(|&serial| Tag { serial, size: 16 }).collect()
}

fn append(serials: &[u32], outcome: Outcome) -> Step {
    (Request::Append { records: tags(serials), expected: None }, outcome)
}

fn append_at(offset: u64, serial: u32, outcome: Outcome) -> Step {
    (Request::Append { records: tags(&[serial]), expected: Some(offset) }, outcome)
}

fn read(serials: &[u32]) -> Step {
    let next = serials.len() as u64;
    (Request::Read { from: 0 }, Outcome::Records { records: tags(serials), next })
}

fn describe(first: u64, next: u64) -> Step {
    (Request::Describe, Outcome::Offsets { first, next })
}

fn set(offset: u64, outcome: Outcome) -> Step {
    (Request::SetPosition { consumer: 0, offset }, outcome)
}

fn position(offset: Option<u64>) -> Step {
    (Request::Position { consumer: 0 }, Outcome::Position(offset))
}

fn in_turn(steps: &[Step]) -> Vec<Operation> {
    let at = |(step, (request, outcome)): (u64, Step)| Operation {
        start: Duration::from_secs(2 * step),
        end: Duration::from_secs(2 * step + 1),
        request,
        outcome,
    };
    (1..).zip(steps.iter().cloned()).map(at).collect()
}

fn kinds(history: &[Operation], enough: usize) -> Vec<Kind> {
    let found: BTreeSet<_> = check(history, enough).iter().map(|found| found.kind).collect();
    found.into_iter().collect()
}

fn verdict(steps: &[Step]) -> Vec<Kind> {
    kinds(&in_turn(steps), 0)
}

#[test]
fn an_unknown_write_may_be_stored_late_or_never() {
    let appends =
        [append(&[1], Unknown), append(&[2], Unknown), append(&[3], Stored { offset: 0 })];
    assert_eq!(verdict(&[&appends[..], &[read(&[3]), read(&[3, 1])]].concat()), []);
    let later = set(2, Outcome::Position(Some(2)));
    assert_eq!(verdict(&[set(1, Unknown), later, position(Some(2)), position(Some(1))]), []);
}

#[test]
fn operations_that_overlap_may_take_any_order() {
    let (second, first) = (append(&[2], Stored { offset: 1 }), append(&[1], Stored { offset: 0 }));
    let mut history = in_turn(&[second, first, read(&[]), read(&[1, 2])]);
    assert_eq!(kinds(&history, 0), [Kind::Reordered, Kind::Stale]);
    history[..3].iter_mut().for_each(|done| done.start = Duration::ZERO);
    assert_eq!(kinds(&history, 0), []);
}

#[test]
fn an_acknowledged_append_that_another_replaced_is_lost() {
    let steps = [append(&[2], Unknown), append(&[1], Stored { offset: 0 }), read(&[2])];
    assert_eq!(verdict(&steps), [Kind::Lost]);
}

#[test]
fn a_read_that_withholds_records_has_lost_them() {
    for outcome in [Outcome::Records { records: vec![], next: 1 }, Outcome::Trimmed { first: 0 }] {
        let steps = [append(&[1], Unknown), read(&[1]), (Request::Read { from: 0 }, outcome)];
        assert_eq!(verdict(&steps), [Kind::Lost]);
    }
}

#[test]
fn a_record_at_two_offsets_is_doubled() {
    assert_eq!(verdict(&[append(&[1], Stored { offset: 1 }), read(&[1, 1])]), [Kind::Doubled]);
}

#[test]
fn an_unknown_append_before_an_earlier_one_is_reordered() {
    let steps = [append(&[2], Stored { offset: 1 }), append(&[1], Unknown), read(&[1, 2])];
    assert_eq!(verdict(&steps), [Kind::Reordered]);
}

#[test]
fn a_refused_write_that_shows_is_resurrected() {
    assert_eq!(verdict(&[append(&[1], NotStored), read(&[1])]), [Kind::Resurrected]);
    assert_eq!(verdict(&[set(1, NotStored), position(Some(1))]), [Kind::Resurrected]);
    let trim = (Request::Trim { before: 1 }, NotStored);
    let steps = [append(&[1], Unknown), read(&[1]), trim, describe(1, 1)];
    assert_eq!(verdict(&steps), [Kind::Resurrected]);
}

#[test]
fn an_answer_from_before_an_earlier_one_is_stale() {
    let refused = append_at(5, 2, Outcome::WrongOffset { next: 0 });
    for late in [read(&[]), describe(0, 0), refused] {
        assert_eq!(verdict(&[append(&[1], Unknown), read(&[1]), late]), [Kind::Stale]);
    }
    let trim = (Request::Trim { before: 1 }, Outcome::Offsets { first: 1, next: 1 });
    assert_eq!(verdict(&[append(&[1], Unknown), read(&[1]), trim, describe(0, 1)]), [Kind::Stale]);
}

#[test]
fn a_position_that_was_replaced_is_stale() {
    let done = |offset| set(offset, Outcome::Position(Some(offset)));
    assert_eq!(verdict(&[done(1), position(None)]), [Kind::Stale]);
    assert_eq!(verdict(&[done(1), done(2), position(Some(1))]), [Kind::Stale]);
    let steps = [done(1), set(2, Unknown), position(Some(2)), position(Some(1))];
    assert_eq!(verdict(&steps), [Kind::Stale]);
}

#[test]
fn an_offset_with_two_records_has_changed() {
    let steps = [append(&[1], Unknown), append(&[2], Unknown), read(&[1]), read(&[2])];
    assert_eq!(verdict(&steps), [Kind::Changed]);
}

#[test]
fn what_nobody_wrote_is_invented() {
    assert_eq!(verdict(&[read(&[1])]), [Kind::Invented]);
    assert_eq!(verdict(&[position(Some(1)), set(1, Unknown)]), [Kind::Invented]);
    assert_eq!(verdict(&[append(&[1], Unknown), read(&[1]), describe(1, 1)]), [Kind::Invented]);
}

#[test]
fn a_record_with_a_wrong_byte_is_nobodys() {
    let tag = Tag { serial: 7, size: 100 };
    let mut bytes = tag.bytes();
    assert_eq!(Tag::of(&bytes), tag);
    bytes[99] ^= 1;
    assert_ne!(Tag::of(&bytes), tag);
}

#[test]
fn a_batch_in_part_or_out_of_order_is_torn() {
    for held in [&[1][..], &[2], &[2, 1]] {
        assert_eq!(verdict(&[append(&[1, 2], Unknown), read(held)]), [Kind::Torn]);
    }
}

#[test]
fn a_condition_that_is_ignored_is_misjudged() {
    assert_eq!(verdict(&[append_at(3, 1, Stored { offset: 0 }), read(&[1])]), [Kind::Misjudged]);
    assert_eq!(verdict(&[append_at(0, 1, Outcome::WrongOffset { next: 0 })]), [Kind::Misjudged]);
}

#[test]
fn a_history_that_shows_too_little_is_idle() {
    let history = in_turn(&[append(&[1], Stored { offset: 0 }), read(&[1])]);
    assert_eq!(kinds(&history, 1), []);
    assert_eq!(kinds(&history, 2), [Kind::Idle]);
    assert_eq!(verdict(&[append(&[1], Unknown), describe(0, 1)]), [Kind::Idle]);
}
