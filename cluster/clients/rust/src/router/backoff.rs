//! When to try again, and when to stop.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// Short beside an election, so that a new primary is found soon after it has won.
const MAX_BACKOFF: Duration = Duration::from_millis(200);
const MAX_MARGIN: Duration = Duration::from_millis(250);

/// When a call must end.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    end: Instant,
    /// No retry begins later. Cut off at once, it would turn *not stored* into *unknown*.
    last_start: Instant,
}

impl Deadline {
    pub(crate) fn after(time: Duration) -> Self {
        let end = Instant::now() + time;
        Self { end, last_start: end - MAX_MARGIN.min(time / 4) }
    }

    pub(crate) fn end(self) -> Instant {
        self.end
    }

    pub(crate) fn is_near(self) -> bool {
        Instant::now() >= self.last_start
    }
}

pub(crate) struct Backoff(Duration);

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(FIRST_BACKOFF)
    }

    /// Returns whether there is time for another try.
    pub(crate) async fn sleep(&mut self, deadline: Deadline) -> bool {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = MAX_BACKOFF.min(self.0 * 2);
        sleep(pause.min(deadline.last_start - Instant::now())).await;
        !deadline.is_near()
    }
}
