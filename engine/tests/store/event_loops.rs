//! Hosts in which no thread ever blocks on the store.

use std::os::fd::BorrowedFd;
use std::task::{Context, Poll, Waker};

use barelog::{Error, IoMode, Store};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::waiting::{FOR_EVER, cramped};
use crate::{record, scratch};

fn length_of(number: u64) -> usize {
    if number % 10 == 7 { 80_000 } else { 3000 }
}

/// Sleeps in `poll(2)` between the tries.
fn until<T>(event: BorrowedFd, mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(answer) = attempt() {
            return answer;
        }
        let patience = Timespec::try_from(FOR_EVER).unwrap();
        let ready = poll(&mut [PollFd::new(&event, PollFlags::IN)], Some(&patience));
        assert_eq!(ready, Ok(1), "the eventfd stays silent");
        rustix::io::read(event, &mut [0; 8]).unwrap();
    }
}

#[test]
fn the_eventfd_announces_outcomes_room_and_reads() {
    for io in [IoMode::Auto, IoMode::Sync] {
        let (_folder, path) = scratch();
        let store = Store::create(&path, cramped().io(io)).unwrap();
        let (event, log) = (store.eventfd().unwrap(), store.partition("log").unwrap());
        let mut writer = log.writer();
        for number in 0..60 {
            let token =
                until(event, || match writer.try_append(&record(number, length_of(number))) {
                    Err(Error::Busy(_)) => None,
                    admitted => Some(admitted.unwrap()),
                });
            if number % 20 >= 15 {
                until(event, || token.outcome()).unwrap();
            }
        }
        let checkpoint = store.checkpoint().unwrap();
        until(event, || checkpoint.outcome()).unwrap();

        let mut records = log.read(..);
        for number in 0..60 {
            let found =
                until(event, || match records.poll_next(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(found) => found,
                    Poll::Pending => None,
                });
            assert!(*found.unwrap() == *record(number, length_of(number)));
        }
        let metrics = store.metrics().unwrap();
        assert!(metrics.busy > 0 && metrics.device_reads > 0);
    }
}
