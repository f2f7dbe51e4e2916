//! An io_uring instance: how its requests are counted, and how a thread waits for them.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use crate::descriptor::Private;
use crate::{Status, Wakeup};

/// The user data of the request that watches the wake-up event.
const WAKEUP: u64 = u64::MAX;
/// The user data of a request that only fills a reserved slot.
pub(super) const FILLER: u64 = u64::MAX - 1;
/// How long to stand back when the kernel is short of memory for requests.
const BACK_OFF: Duration = Duration::from_micros(200);
/// A polled device that has been quiet for this long is no longer worth a core.
const SPIN_TIME: Duration = Duration::from_millis(100);
/// How often it is looked at from then on.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) const POLLING_NOTE: &str =
    "the device has poll queues, so io_uring polls it while I/O is in flight";

/// The ring needs an entry for each transfer, and one more for the wake-up.
pub(super) struct Ring<S = squeue::Entry, C = cqueue::Entry>
where
    S: squeue::EntryMarker,
    C: cqueue::EntryMarker,
{
    /// Shared for registrations only; the two queues are this struct's alone.
    ring: Arc<Private<IoUring<S, C>>>,
    in_flight: usize,
    watching_wakeup: bool,
    /// The slot of the submission queue that the next entry goes to.
    next_slot: usize,
    /// By slot, what is written in the stead of any other entry while that slot is reserved.
    fillers: Vec<Option<S>>,
    /// By transfer id, the slot that its request has reserved.
    reserved: Vec<Option<usize>>,
}

impl<S: squeue::EntryMarker, C: cqueue::EntryMarker> Ring<S, C> {
    pub(super) fn new(ring: Private<IoUring<S, C>>) -> io::Result<Self> {
        if !ring.params().is_feature_ext_arg() {
            return Err(io::Error::other("waits with a deadline need Linux 5.11"));
        }
        // A sandbox may allow making a ring and still forbid entering it.
        ring.submit()?;
        Ok(Self {
            ring: Arc::new(ring),
            in_flight: 0,
            watching_wakeup: false,
            next_slot: 0,
            fillers: Vec::new(),
            reserved: Vec::new(),
        })
    }

    /// Allows [`Self::push_reserving`]. The ring then needs two entries for each transfer.
    pub(super) fn with_reservations(mut self, depth: usize) -> Self {
        self.fillers = vec![None; self.ring.params().sq_entries() as usize];
        self.reserved = vec![None; depth];
        self
    }

    /// For registering files and memory.
    pub(super) fn handle(&self) -> &Arc<Private<IoUring<S, C>>> {
        &self.ring
    }

    /// Whether every request that was pushed has been popped.
    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    /// Adds a request, whose user data must be the id of its transfer.
    ///
    /// # Safety
    /// What `entry` points to must stay valid until its completion is popped.
    pub(super) unsafe fn push(&mut self, entry: &S) -> Result<(), Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.append(entry) }?;
        self.in_flight += 1;
        Ok(())
    }

    /// Like `push`, for a request whose slot the kernel may read again until it has ended. Each
    /// time that the queue comes round to that slot meanwhile, it gets `filler`.
    ///
    /// # Safety
    /// As for `push`. The filler must do nothing, and have [`FILLER`] as its user data.
    pub(super) unsafe fn push_reserving(
        &mut self,
        id: u16,
        entry: &S,
        filler: S,
    ) -> Result<(), Status> {
        // SAFETY: the caller's promise is the same.
        let slot = unsafe { self.append(entry) }?;
        (self.fillers[slot], self.reserved[usize::from(id)]) = (Some(filler), Some(slot));
        self.in_flight += 1;
        Ok(())
    }

    /// Writes `entry` to the next slot that is not reserved, and returns that slot.
    ///
    /// # Safety
    /// As for `push`.
    unsafe fn append(&mut self, entry: &S) -> Result<usize, Status> {
        // SAFETY: only this struct touches the submission queue, and only under `&mut self`.
        let mut queue = unsafe { self.ring.submission_shared() };
        loop {
            let slot = self.next_slot;
            let filler = self.fillers.get(slot).and_then(Option::as_ref);
            // SAFETY: the caller vouches for the entry, and a filler does nothing.
            unsafe { queue.push(filler.unwrap_or(entry)) }
                .map_err(|_| Status::Invalid("io_uring's submission queue is full"))?;
            // The capacity is a power of two.
            self.next_slot = (slot + 1) & (queue.capacity() - 1);
            if filler.is_none() {
                return Ok(slot);
            }
        }
    }

    /// The id and the result of the next request that has ended.
    pub(super) fn pop(&mut self, wakeup: &Wakeup) -> Option<(u16, i32)> {
        loop {
            // SAFETY: only this struct touches the completion queue, and only under `&mut self`.
            let entry: cqueue::Entry = unsafe { self.ring.completion_shared() }.next()?.into();
            match entry.user_data() {
                FILLER => {}
                WAKEUP => {
                    self.watching_wakeup = false;
                    wakeup.drain();
                }
                id => {
                    if let Some(slot) = self.reserved.get_mut(id as usize).and_then(Option::take) {
                        self.fillers[slot] = None;
                    }
                    self.in_flight -= 1;
                    return Some((id as u16, entry.result()));
                }
            }
        }
    }

    /// Hands the kernel what was pushed, and waits for a completion or a wake-up, for at most
    /// `timeout`. What the kernel does not take stays in the ring for the next call, and the
    /// queue's deadlines end a failure that lasts.
    pub(super) fn enter(&mut self, timeout: Duration, wakeup: &Wakeup) {
        if self.ring.params().is_setup_iopoll() {
            return self.poll_device(timeout, wakeup);
        }
        let waits = !timeout.is_zero();
        let mut entered = if waits { self.submit_and_wait(timeout, wakeup) } else { None };
        // SAFETY: as in `append`.
        if entered.is_none() && !unsafe { self.ring.submission_shared() }.is_empty() {
            entered = Some(self.ring.submit());
        }
        let errno = entered.and_then(Result::err).and_then(|error| error.raw_os_error());
        if waits && errno.is_some_and(|errno| errno != libc::ETIME && errno != libc::EINTR) {
            std::thread::sleep(timeout.min(BACK_OFF));
        }
    }

    /// A polling ring completes requests only while it is entered.
    fn poll_device(&mut self, timeout: Duration, wakeup: &Wakeup) {
        let started = Instant::now();
        loop {
            if self.in_flight > 0 {
                let _ = self.ring.submit();
            }
            let waited = started.elapsed();
            // SAFETY: as in `pop`.
            if !unsafe { self.ring.completion_shared() }.is_empty() || waited >= timeout {
                return;
            }
            let woken = match self.in_flight {
                0 => return wakeup.sleep(timeout - waited),
                _ if waited > SPIN_TIME => {
                    wakeup.sleep_briefly(POLL_INTERVAL.min(timeout - waited))
                }
                _ => wakeup.take(),
            };
            if woken {
                return;
            }
        }
    }

    fn submit_and_wait(&mut self, timeout: Duration, wakeup: &Wakeup) -> Option<io::Result<usize>> {
        if !self.watching_wakeup {
            let watch = opcode::PollAdd::new(Fd(wakeup.event().as_raw_fd()), libc::POLLIN as u32);
            let entry = watch.build().user_data(WAKEUP).into();
            // SAFETY: the entry points to no memory.
            self.watching_wakeup = unsafe { self.append(&entry) }.is_ok();
        }
        // Nothing would end a wait early without that request.
        if !self.watching_wakeup {
            return None;
        }
        let timeout = Timespec::from(timeout);
        let arguments = SubmitArgs::new().timespec(&timeout);
        wakeup.sleep_in(|| self.ring.submitter().submit_with_args(1, &arguments))
    }

    /// Lets go of the registered files and memory now. A ring is torn down in the background, and
    /// would hold a block device's claim and the locked memory until then.
    pub(super) fn unregister(&self) {
        let _ = self.ring.submitter().unregister_files();
        let _ = self.ring.submitter().unregister_buffers();
    }
}

#[cfg(test)]
mod tests {
    use memmap2::MmapOptions;

    use super::*;

    #[test]
    fn a_reserved_slot_takes_no_other_request_until_its_own_has_ended() {
        const IORING_OFF_SQES: u64 = 0x1000_0000;
        const USER_DATA_WORD: usize = 4;
        let [wakeup, event] = [(); 2].map(|()| Wakeup::new("test").unwrap());
        let ring = Ring::<squeue::Entry>::new(Private::open(|| IoUring::new(8)).unwrap());
        let mut ring = ring.unwrap().with_reservations(2);
        let slots = MmapOptions::new().offset(IORING_OFF_SQES).len(64).map_raw(&***ring.handle());
        let slots = slots.unwrap();
        let first_slot_after_some_laps = |ring: &mut Ring| {
            for _ in 0..20 {
                // SAFETY: the entry points to no memory.
                unsafe { ring.push(&opcode::Nop::new().build().user_data(1)) }.unwrap();
                ring.enter(Duration::ZERO, &wakeup);
                assert_eq!(ring.pop(&wakeup), Some((1, 0)));
            }
            // SAFETY: the mapping holds one entry, which only this thread writes.
            unsafe { slots.as_ptr().cast::<u64>().add(USER_DATA_WORD).read_volatile() }
        };
        let waits = opcode::PollAdd::new(Fd(event.event().as_raw_fd()), libc::POLLIN as u32);
        let filler = opcode::Nop::new().build().user_data(FILLER);
        // SAFETY: neither entry points to memory, and the filler is as it must be.
        unsafe { ring.push_reserving(0, &waits.build().user_data(0), filler) }.unwrap();
        assert_eq!(first_slot_after_some_laps(&mut ring), FILLER);

        event.sleep_in(|| event.wake());
        while ring.pop(&wakeup).is_none() {
            ring.enter(Duration::from_secs(60), &wakeup);
        }
        assert_eq!(first_slot_after_some_laps(&mut ring), 1);
    }
}
