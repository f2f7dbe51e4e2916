//! The admin queue: one awaited command at a time, beside aborts and a request for events.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::ControllerError;
use super::control::{Control, poll_for};
use crate::NvmeStatus;
use crate::backend::spec::entry::Submission;
use crate::backend::spec::{DATA_SIZE, Data};
use crate::backend::vfio::dma::{Dma, Shared};
use crate::backend::vfio::doorbell::{Doorbell, Shadow};
use crate::backend::vfio::ring::{Layout, Ring};

/// The submissions then fill 4 KiB, which some controllers insist on.
const ENTRIES: u32 = 64;
/// The most aborts outstanding, however many the controller allows.
const MOST_ABORTS: usize = 16;
/// How many pauses of the controller one command waits out.
const MOST_PAUSES: usize = 2;
/// How often the wait for a command looks at the controller's status.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Awaited,
    Abort,
    Event,
}

pub(super) struct Admin {
    ring: Ring,
    data: Shared,
    timeout: Duration,
    outstanding: Vec<(u16, Purpose)>,
    last_id: u16,
    answer: Option<Result<u32, NvmeStatus>>,
    event: Option<Result<u32, NvmeStatus>>,
}

impl Admin {
    pub(super) fn new(control: &Control, dma: &Dma, timeout: Duration) -> io::Result<Self> {
        let doorbells = Doorbell::pair(&control.transport, control.capabilities, 0);
        Ok(Self {
            ring: Ring::new(dma, ENTRIES, control.capabilities.page_size(), doorbells)?,
            data: dma.shared(DATA_SIZE)?,
            timeout,
            outstanding: Vec::new(),
            last_id: 0,
            answer: None,
            event: None,
        })
    }

    /// Forgets everything, as the controller has, and says where the empty queues are.
    pub(super) fn restart(&mut self) -> Layout {
        self.ring.clear();
        self.outstanding.clear();
        (self.answer, self.event) = (None, None);
        self.ring.layout()
    }

    pub(super) fn set_shadow(&mut self, shadow: Option<&Arc<Shadow>>) {
        self.ring.set_shadow(shadow);
    }

    fn post(&mut self, purpose: Purpose, submission: Submission) {
        loop {
            // The id 0xffff means "no command" in the error log.
            self.last_id = (self.last_id + 1) % u16::MAX;
            if self.outstanding.iter().all(|&(id, _)| id != self.last_id) {
                break;
            }
        }
        self.outstanding.push((self.last_id, purpose));
        self.ring.push(self.last_id, &submission);
        self.ring.ring();
    }

    /// Takes in what has completed.
    pub(super) fn reap(&mut self) -> Result<(), ControllerError> {
        while let Some(completion) = self.ring.pop() {
            let known = self.outstanding.iter().position(|&(id, _)| id == completion.id);
            let index = known.ok_or(ControllerError::UnknownCommand(completion.id))?;
            match self.outstanding.swap_remove(index).1 {
                Purpose::Awaited => self.answer = Some(completion.result),
                Purpose::Event => self.event = Some(completion.result),
                // The aborted command's own completion is what counts.
                Purpose::Abort => {}
            }
        }
        // The admin queue's interrupt cannot be turned off, and stays raised until this.
        self.ring.release();
        Ok(())
    }

    /// Runs a command, and returns dword 0 of its completion. After any error but a refusal,
    /// the controller must be disabled before the next.
    pub(super) fn run(
        &mut self,
        control: &Control,
        command: &'static str,
        submission: Submission,
    ) -> Result<u32, ControllerError> {
        self.post(Purpose::Awaited, submission);
        for _ in 0..=MOST_PAUSES {
            if let Some(answer) = self.wait_for_answer(control, command)? {
                return answer.map_err(|status| ControllerError::Refused { command, status });
            }
            control.wait_out_pause()?;
        }
        Err(ControllerError::Stalled)
    }

    /// `None` if the controller has paused, which does not count against the command's time.
    fn wait_for_answer(
        &mut self,
        control: &Control,
        command: &'static str,
    ) -> Result<Option<Result<u32, NvmeStatus>>, ControllerError> {
        let mut checked = Instant::now();
        poll_for(command, self.timeout, || {
            self.reap()?;
            if self.answer.is_none() && checked.elapsed() > STATUS_INTERVAL {
                control.check()?;
                checked = Instant::now();
                return Ok(control.is_paused().then_some(None));
            }
            Ok(self.answer.take().map(Some))
        })
    }

    /// Runs a command whose data is `first_word` and then zeros, and returns what is there after.
    pub(super) fn exchange(
        &mut self,
        control: &Control,
        command: &'static str,
        submission: Submission,
        first_word: u64,
    ) -> Result<Data, ControllerError> {
        self.data.words()[..DATA_SIZE / 8].iter().for_each(|word| word.store(0, Relaxed));
        self.data.words()[0].store(first_word.to_le(), Relaxed);
        self.run(control, command, submission.with_data([self.data.address, 0]))?;
        let mut data = Box::new([0; DATA_SIZE]);
        for (bytes, word) in data.as_chunks_mut().0.iter_mut().zip(self.data.words()) {
            *bytes = word.load(Relaxed).to_ne_bytes();
        }
        Ok(Data(data))
    }

    /// Asks for a command to be aborted, unless `limit` such requests are outstanding.
    pub(super) fn abort(&mut self, queue: u16, id: u16, limit: usize) {
        let aborts = self.outstanding.iter().filter(|(_, purpose)| *purpose == Purpose::Abort);
        if aborts.count() < limit.min(MOST_ABORTS) {
            self.post(Purpose::Abort, Submission::abort(queue, id));
        }
    }

    /// Posts a request that completes when something happens. It has no deadline.
    pub(super) fn request_event(&mut self) {
        self.post(Purpose::Event, Submission::request_event());
    }

    /// The completion of that request, once.
    pub(super) fn take_event(&mut self) -> Option<Result<u32, NvmeStatus>> {
        self.event.take()
    }
}
