//! A queue pair as a [`Backend`]: how it is made, waits and ends.

use std::sync::Arc;
use std::time::Duration;
use std::{hint, io};

use super::encode::Encoder;
use super::{Pair, Tracker};
use crate::backend::vfio::controller::PairResources;
use crate::backend::vfio::pair_state::State;
use crate::backend::vfio::supervisor::{LEAST_ADMIN_TIME, Supervisor};
use crate::interface::{Backend, Finished, Transfer};
use crate::{Clock, SystemClock, Wakeup};

/// A controller that has been quiet for this long is no longer worth a core.
const SPIN_TIME: Duration = Duration::from_millis(100);
/// How often it is looked at from then on, and during a reset.
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Looks at the completion queue between two looks at the clock.
const SPINS: usize = 256;

pub(crate) struct Driver {
    /// `None` once it is closed.
    pair: Option<Pair>,
    clock: Arc<SystemClock>,
    /// When a command was last sent or completed.
    last_activity: Duration,
}

impl Driver {
    pub(in crate::backend::vfio) fn new(
        supervisor: Supervisor,
        PairResources { queue, shared, ring, dma, config, .. }: PairResources,
        clock: Arc<SystemClock>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let encoder = match Encoder::new(&dma, &config) {
            Ok(encoder) => encoder,
            Err(error) => {
                supervisor.call(move |controller| {
                    controller.detach(queue, true);
                    drop(ring);
                });
                return Err(error);
            }
        };
        let depth = config.geometry.depth;
        let pair = Pair {
            queue,
            shared,
            supervisor,
            ring,
            encoder,
            trackers: vec![Tracker::default(); depth].into(),
            ready: Vec::with_capacity(depth),
            refused: Vec::new(),
            active: 0,
            awaits_reset: false,
            timeout,
            half_timeout: timeout / 2,
            retry_delays: config.retry_delays,
            now: Duration::ZERO,
            next_deadline: Duration::MAX,
        };
        Ok(Self { pair: Some(pair), clock, last_activity: Duration::ZERO })
    }
}

impl Backend for Driver {
    fn set_time(&mut self, now: Duration) {
        if let Some(pair) = &mut self.pair {
            pair.now = now;
        }
    }

    unsafe fn submit(&mut self, transfer: Transfer) {
        if let Some(pair) = &mut self.pair {
            pair.submit(&transfer);
            self.last_activity = pair.now;
        }
    }

    unsafe fn start_early(&mut self, transfer: Transfer) {
        let Some(pair) = &mut self.pair else { return };
        pair.submit(&transfer);
        pair.send();
        // The time is read only now that the controller is at work.
        pair.now = self.clock.roughly_elapsed();
        pair.trackers[usize::from(transfer.id)].due = pair.now.saturating_add(pair.half_timeout);
        self.last_activity = pair.now;
    }

    fn poll(&mut self, finished: &mut Vec<Finished>, timeout: Duration, wakeup: &Wakeup) {
        let Some(pair) = &mut self.pair else { return };
        let end = pair.now.saturating_add(timeout);
        pair.poll(finished);
        while finished.is_empty() && pair.now < end {
            if pair.active == 0 {
                return wakeup.sleep(end - pair.now);
            }
            let quiet = pair.now.saturating_sub(self.last_activity);
            let sleeps = quiet > SPIN_TIME || pair.awaits_reset || !pair.shared.is_open();
            let spin = |_| {
                hint::spin_loop();
                pair.ring.has_completion()
            };
            if sleeps || !(0..SPINS).any(spin) {
                let woken = if sleeps {
                    wakeup.sleep_briefly(POLL_INTERVAL.min(end - pair.now))
                } else {
                    wakeup.take()
                };
                if woken {
                    return;
                }
                pair.now = self.clock.elapsed();
            }
            pair.poll(finished);
        }
        if !finished.is_empty() {
            self.last_activity = pair.now;
        }
    }

    fn close(&mut self, _: bool) -> bool {
        let Some(pair) = self.pair.take() else { return true };
        let (supervisor, shared) = (pair.supervisor.clone(), Arc::clone(&pair.shared));
        let idle = pair.active == 0;
        let limit = if idle { pair.timeout.max(LEAST_ADMIN_TIME) } else { pair.timeout };
        let done = supervisor.post(move |controller| {
            controller.detach(pair.queue, idle && !pair.awaits_reset);
            // The rings must outlast the controller's use of them, however long that is.
            drop(pair);
        });
        let _ = done.recv_timeout(limit);
        idle || matches!(shared.state(), State::Stopped | State::Cleared | State::Dead)
    }
}

impl Drop for Driver {
    /// A back end that is out in a [`Turn`](crate::Turn) when its queue goes is never closed.
    fn drop(&mut self) {
        self.close(false);
    }
}
