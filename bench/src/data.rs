//! Incompressible payloads that cost nothing to make during a run.

/// Primes, so that windows of any one length begin at every byte before one of them repeats. A
/// program has its small records in the CPU's cache, as it has just made them, and so have we.
const SHORT_PERIOD: usize = (1 << 17) - 1;
const LONG_PERIOD: usize = (1 << 24) - 3;

/// Random bytes that all threads share.
pub(crate) struct Noise {
    bytes: Vec<u8>,
    window: usize,
}

impl Noise {
    /// For payloads of `window` bytes.
    pub(crate) fn new(window: usize) -> Self {
        Self::of_records(window, 1)
    }

    /// For payloads of `batch` records. Small records are as near to the CPU in a batch as alone.
    pub(crate) fn of_records(record_bytes: usize, batch: usize) -> Self {
        let window = record_bytes * batch;
        let period = if record_bytes <= 4096 { SHORT_PERIOD } else { LONG_PERIOD };
        let mut bytes = vec![0; period + window];
        fastrand::Rng::new().fill(&mut bytes);
        Self { bytes, window }
    }

    /// An endless run of payloads, from a random place.
    pub(crate) fn payloads(&self) -> Payloads<'_> {
        let (bytes, window) = (&self.bytes[..], self.window);
        let period = bytes.len() - window;
        Payloads { bytes, window, step: window % period, start: fastrand::usize(..period) }
    }
}

pub(crate) struct Payloads<'a> {
    bytes: &'a [u8],
    window: usize,
    step: usize,
    start: usize,
}

impl<'a> Payloads<'a> {
    pub(crate) fn take(&mut self) -> &'a [u8] {
        let (next, period) = (self.start + self.step, self.bytes.len() - self.window);
        self.start = if next < period { next } else { next - period };
        &self.bytes[self.start..][..self.window]
    }
}
