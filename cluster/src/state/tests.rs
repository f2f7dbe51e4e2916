use bytes::Bytes;

use super::catalog::MAX_PARTITIONS;
use super::partition::MAX_POSITIONS;
use super::sessions::{GRACE, MAX_SESSIONS};
use super::*;
use crate::command::{CatalogCommand, Outlook};
use crate::ids::{AppendId, Member, SessionId};
use crate::refusal::Reason;
use crate::request::Reply;
use crate::roster::{Roster, RosterEntry};

const GROUP: GroupId = GroupId(7);

struct Primary {
    state: State,
    now: Time,
}

impl Primary {
    fn of(contents: Contents) -> Self {
        Self { state: State::new(contents), now: Time(1) }
    }

    fn of_partition() -> Self {
        Self::of(Contents::Partition(Partition::default()))
    }

    fn execute(&mut self, command: Command) -> Result<Reply, Reason> {
        let (change, answer) = self.state.decide(GROUP, command, self.now);
        change.iter().for_each(|change| self.state.apply(change, self.now));
        answer.map_err(|refusal| refusal.reason)
    }

    fn open(&mut self) -> SessionId {
        let Ok(Reply::Session(session)) = self.execute(Command::OpenSession) else { panic!() };
        session
    }

    fn append(
        &mut self,
        session: SessionId,
        number: u64,
        expected: Option<u64>,
    ) -> Result<Reply, Reason> {
        let (records, id) = (Records::One(Bytes::new()), Some(AppendId { session, number }));
        self.execute(Command::Append { records, expected, id })
    }

    fn find(&mut self, creates: bool, deleted: Option<u64>) -> Option<u64> {
        let find =
            CatalogCommand::Find { name: "log".into(), creates, deleted: deleted.map(GroupId) };
        let Ok(Reply::Group(group)) = self.execute(Command::Catalog(find, Outlook::default()))
        else {
            panic!()
        };
        group.map(|group| group.0)
    }
}

#[test]
fn a_repeated_number_gets_its_first_offset_and_a_lower_one_is_shut_out() {
    let mut primary = Primary::of_partition();
    let (session, other) = (primary.open(), primary.open());
    assert_eq!(primary.append(session, 1, None), Ok(Reply::Offset(0)));
    assert_eq!(primary.append(other, 1, None), Ok(Reply::Offset(1)));
    assert_eq!(primary.append(session, 1, None), Ok(Reply::Offset(0)));
    assert_eq!(primary.append(session, 5, None), Ok(Reply::Offset(2)));
    assert_eq!(primary.append(session, 4, None), Err(Reason::SessionGone));
    assert_eq!(primary.state.offsets(), 0..3);
}

#[test]
fn an_ordered_session_leaves_no_gap_and_repeats_the_answers_of_its_window() {
    let mut primary = Primary::of_partition();
    let Ok(Reply::Session(session)) = primary.execute(Command::OpenOrderedSession) else {
        panic!()
    };
    assert_eq!(primary.append(session, 2, None), Err(Reason::Busy));
    assert_eq!(primary.append(session, 0, None), Err(Reason::SessionGone));
    let last = WINDOW as u64 + 1;
    (1..=last).for_each(|number| assert!(primary.append(session, number, None).is_ok()));

    primary.state = postcard::from_bytes(&postcard::to_allocvec(&primary.state).unwrap()).unwrap();

    for number in 2..=last {
        assert_eq!(primary.append(session, number, None), Ok(Reply::Offset(number - 1)));
    }
    assert_eq!(primary.append(session, 1, None), Err(Reason::SessionGone));
    assert_eq!(primary.append(session, last + 2, None), Err(Reason::Busy));
    assert_eq!(primary.state.offsets(), 0..last);
}

#[test]
fn a_late_copy_of_a_refused_append_is_refused_although_its_condition_holds_now() {
    let mut primary = Primary::of_partition();
    let (session, other) = (primary.open(), primary.open());
    assert_eq!(primary.append(session, 1, Some(1)), Err(Reason::WrongOffset { next: 0 }));
    assert_eq!(primary.append(other, 1, None), Ok(Reply::Offset(0)));
    assert_eq!(primary.append(session, 1, Some(1)), Err(Reason::WrongOffset { next: 0 }));
}

#[test]
fn a_session_of_an_earlier_partition_of_the_name_is_gone() {
    let mut primary = Primary::of_partition();
    let earlier = SessionId { group: GroupId(6), ..primary.open() };
    assert_eq!(primary.append(earlier, 1, None), Err(Reason::SessionGone));
}

#[test]
fn one_session_too_many_displaces_the_idlest_once_its_grace_is_over() {
    let mut primary = Primary::of_partition();
    let sessions: Vec<_> = (0..MAX_SESSIONS).map(|_| primary.open()).collect();
    primary.now.0 += GRACE - 1;
    assert_eq!(primary.append(sessions[0], 1, None), Ok(Reply::Offset(0)));
    assert_eq!(primary.execute(Command::OpenSession), Err(Reason::Busy));
    primary.now.0 += 1;
    primary.open();
    assert_eq!(primary.append(sessions[1], 1, None), Err(Reason::SessionGone));
    assert_eq!(primary.append(sessions[0], 1, None), Ok(Reply::Offset(0)));
}

#[test]
fn positions_are_bounded_in_number_and_by_the_end() {
    let mut primary = Primary::of_partition();
    let mut set =
        |name: usize, offset| primary.execute(Command::SetPosition(name.to_string(), offset));
    assert_eq!(set(0, Some(1)), Err(Reason::OutOfRange { next: 0 }));
    (0..MAX_POSITIONS).for_each(|name| assert_eq!(set(name, Some(0)), Ok(Reply::Done)));
    assert_eq!(set(MAX_POSITIONS, Some(0)), Err(Reason::Conflict));
    assert_eq!(set(0, None), Ok(Reply::Done));
    assert_eq!(set(MAX_POSITIONS, Some(0)), Ok(Reply::Done));
}

#[test]
fn late_news_of_a_deletion_does_not_remove_the_successor() {
    let mut primary = Primary::of(Contents::Catalog(Catalog::new(Roster::default())));
    assert_eq!(primary.find(false, None), None);
    assert_eq!(primary.find(true, None), Some(1));
    assert_eq!(primary.find(true, Some(1)), Some(2));
    assert_eq!(primary.find(false, Some(1)), Some(2));
    assert_eq!(primary.find(false, Some(2)), None);
    assert_eq!(primary.find(false, None), None);
}

#[test]
fn a_retry_gets_its_first_offset_although_there_is_no_space_for_it() {
    let mut primary = Primary::of_partition();
    let session = primary.open();
    assert_eq!(primary.append(session, 1, None), Ok(Reply::Offset(0)));
    let retry = |number| Command::RetryOnly(AppendId { session, number }, Reason::Full.because(""));
    assert_eq!(primary.execute(retry(1)), Ok(Reply::Offset(0)));
    assert_eq!(primary.execute(retry(2)), Err(Reason::Full));
}

#[test]
fn a_new_partition_begins_without_learners_and_removed_members() {
    let member = |node| Member { node, store: 0 };
    let entry = |node| (node, RosterEntry { store: 0, address: String::new() });
    let roster = Roster { version: 0, nodes: [2, 3].map(entry).into() };
    let mut primary = Primary::of(Contents::Catalog(Catalog::new(roster)));
    let find = CatalogCommand::Find { name: "log".into(), creates: true, deleted: None };
    primary
        .execute(Command::Catalog(
            find,
            Outlook { voters: [1, 2].map(member).into(), ..Outlook::default() },
        ))
        .unwrap();
    let Contents::Catalog(catalog) = primary.state.contents else { panic!() };
    assert_eq!(catalog.partitions["log"].initial_voters, [member(2).into()].into());
}

#[test]
fn a_partition_too_many_is_refused_until_one_is_deleted() {
    let mut primary = Primary::of(Contents::Catalog(Catalog::new(Roster::default())));
    let first = primary.find(true, None);
    let create = |number: usize| {
        let find = CatalogCommand::Find { name: number.to_string(), creates: true, deleted: None };
        Command::Catalog(find, Outlook::default())
    };
    assert!((1..MAX_PARTITIONS).all(|number| primary.execute(create(number)).is_ok()));

    assert_eq!(primary.execute(create(0)), Err(Reason::Conflict));
    assert_eq!(primary.find(true, None), first);
    assert_eq!(primary.find(false, first), None);
    assert!(primary.execute(create(0)).is_ok());
}
