//! Ends another thread's wait for the device.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::OpenError;
use crate::descriptor::Private;
use crate::sync::AtomicU8;

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const WOKEN: u8 = 2;

/// Makes a queue's current or next wait return early. It costs a system call only when the
/// waiting thread really sleeps.
#[derive(Clone, Debug)]
pub struct Wakeup(Arc<State>);

#[derive(Debug)]
struct State {
    phase: AtomicU8,
    event: Private<EventFd>,
}

impl Wakeup {
    /// `device` is for the error.
    pub(crate) fn new(device: &str) -> Result<Self, OpenError> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        let event = Private::open(|| EventFd::from_flags(flags))
            .map_err(|error| OpenError::system(format!("make an eventfd for {device:?}"), error))?;
        Ok(Self(Arc::new(State { phase: AtomicU8::new(AWAKE), event })))
    }

    /// Ends the wait.
    pub fn wake(&self) {
        if self.0.phase.swap(WOKEN, SeqCst) == ASLEEP && self.0.event.is_open() {
            // The only failure is a full counter, which is readable already.
            let _ = self.0.event.write(1);
        }
    }

    /// Consumes a wake-up, if one came. This is all that a spinning back end needs.
    pub(crate) fn take(&self) -> bool {
        self.0.phase.load(SeqCst) == WOKEN && self.0.phase.swap(AWAKE, SeqCst) == WOKEN
    }

    /// Runs `sleep`, which must return once [`Self::event`] is readable, unless a wake-up came.
    pub(crate) fn sleep_in<T>(&self, sleep: impl FnOnce() -> T) -> Option<T> {
        let result = (self.0.phase.swap(ASLEEP, SeqCst) != WOKEN).then(sleep);
        self.0.phase.swap(AWAKE, SeqCst);
        result
    }

    /// Sleeps until a wake-up, for at most `timeout`.
    pub(crate) fn sleep(&self, timeout: Duration) {
        self.sleep_in(|| {
            let mut events = [PollFd::new(self.event(), PollFlags::POLLIN)];
            if ppoll(&mut events, Some(timeout.into()), None) == Ok(1) {
                self.drain();
            }
        });
    }

    /// Sleeps for a moment in a loop that polls, and then does as [`Self::take`].
    pub(crate) fn sleep_briefly(&self, moment: Duration) -> bool {
        self.take() || {
            std::thread::sleep(moment);
            self.take()
        }
    }

    pub(crate) fn event(&self) -> BorrowedFd<'_> {
        self.0.event.as_fd()
    }

    /// Makes [`Self::event`] unreadable again.
    pub(crate) fn drain(&self) {
        // The only failure is an empty counter.
        let _ = self.0.event.read();
    }
}

#[cfg(test)]
mod models {
    use std::sync::atomic::Ordering::Relaxed;

    use loom::thread;

    use super::*;
    use crate::sync::{Plain, model};

    /// Sleeps as in `ppoll`. If no wake-up ever comes, loom gives up, and the model fails.
    fn sleep(wakeup: &Wakeup) {
        wakeup.sleep_in(|| {
            while wakeup.0.event.read().is_err() {
                thread::yield_now();
            }
        });
    }

    fn spin(wakeup: &Wakeup) {
        while !wakeup.take() {
            thread::yield_now();
        }
    }

    #[test]
    fn a_wait_ends_with_the_wakeup_and_sees_what_was_done_before_it() {
        for wait in [sleep, spin] {
            model(move || {
                let (wakeup, work) = (Wakeup::new("model").unwrap(), Plain::default());
                let (waker, given) = (wakeup.clone(), work.clone());
                thread::spawn(move || {
                    given.write();
                    waker.wake();
                });
                wait(&wakeup);
                work.read();
            });
        }
    }

    #[test]
    fn wakeups_that_merge_leave_no_work_unseen() {
        for wait in [sleep, spin] {
            model(move || {
                let (wakeup, work) = (Wakeup::new("model").unwrap(), Arc::new(AtomicU8::new(0)));
                let (waker, given) = (wakeup.clone(), Arc::clone(&work));
                thread::spawn(move || {
                    for count in [1, 2] {
                        given.store(count, Relaxed);
                        waker.wake();
                    }
                });
                while work.load(Relaxed) < 2 {
                    wait(&wakeup);
                }
            });
        }
    }
}
