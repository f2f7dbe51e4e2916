//! Records that the caller writes in the store's memory.

use barelog::polled::Writer;
use barelog::{Error, Options, Reservation};
use barelog_nvme::sim::Fault;

use crate::rig::*;

fn filled(rig: &mut Rig, writer: &Writer, room: usize, record: &[u8]) -> Reservation {
    let mut reservation = rig.insist(|core| core.reserve(writer, room)).unwrap();
    assert_eq!((reservation.len(), reservation.as_ptr().addr() % 64), (room, 0));
    reservation.fill(0xff);
    reservation.truncate(record.len());
    reservation.copy_from_slice(record);
    reservation
}

#[test]
fn a_reservation_is_aligned_and_gets_its_offset_when_it_is_committed() {
    let mut rig = Rig::new();
    let log = rig.writer("log");
    let lengths = [0, 1, 127, 128, 4096, 16_384, 65_533, 65_535, 65_536, 69_568, 300_000];
    let cases = lengths.into_iter().flat_map(|length| [(length, length), (length, 400_000)]);
    let mut reserved: Vec<_> = (0..)
        .zip(cases)
        .map(|(number, (length, room))| {
            let record = record(number, length);
            (filled(&mut rig, &log, room, &record), record)
        })
        .collect();
    drop(reserved.swap_remove(3));
    reserved.reverse();
    for (offset, (reservation, _)) in (0..).zip(&mut reserved) {
        let token = rig.insist(|core| core.commit(&log, reservation)).unwrap();
        assert_eq!((token.offset(), reservation.len()), (offset, 0));
    }
    rig.settle();
    rig.crash();
    rig.assert_holds("log", &reserved.into_iter().map(|(_, record)| record).collect::<Vec<_>>());
}

#[test]
fn a_reservation_that_is_refused_can_be_committed_later() {
    for length in [SMALL, LARGE] {
        let mut rig = Rig::with(orderly(), Options::default().retained_capacity(60_000));
        let (log, sent) = (rig.writer("log"), [record(0, LARGE), record(1, length)]);
        let mut reservation = filled(&mut rig, &log, 2 * LARGE, &sent[1]);
        rig.checkpoint().unwrap();
        rig.fail_nth(Io::Data, 0, Fault::FailBefore);
        rig.send("log", &sent[..1]);
        assert!(matches!(rig.commit(&log, &mut reservation), Err(Error::Busy(_))));
        rig.settle();
        assert!(matches!(rig.commit(&log, &mut reservation), Err(Error::WriterStopped)));
        assert!(*reservation == *sent[1]);

        rig.store("log", &sent[..1]);
        let resumed = rig.writer("log");
        rig.run(|core| core.commit(&resumed, &mut reservation)).unwrap();
        rig.crash();
        rig.assert_holds("log", &sent);
    }
}

#[test]
fn reservations_that_take_all_memory_do_not_stop_appends_or_their_own_commits() {
    let mut rig = Rig::with(orderly(), Options::default().memory_budget(4 << 20));
    let (log, sent) = (rig.writer("log"), mixed(0..12));
    let reserved: Vec<_> =
        sent[6..].iter().map(|record| filled(&mut rig, &log, MIB, record)).collect();
    rig.store("log", &sent[..6]);
    for mut reservation in reserved {
        rig.run(|core| core.commit(&log, &mut reservation)).unwrap();
    }
    rig.assert_holds("log", &sent);
}
