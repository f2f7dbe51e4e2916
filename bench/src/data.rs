//! Incompressible payloads that cost nothing to make during a run.

/// A prime, so that windows of any one length begin at every byte before one of them repeats.
const PERIOD: usize = (1 << 24) - 3;

/// Random bytes that all threads share.
pub(crate) struct Noise {
    bytes: Vec<u8>,
    window: usize,
}

impl Noise {
    /// For payloads of `window` bytes.
    pub(crate) fn new(window: usize) -> Self {
        let mut bytes = vec![0; PERIOD + window];
        fastrand::Rng::new().fill(&mut bytes);
        Self { bytes, window }
    }

    /// An endless run of payloads, from a random place.
    pub(crate) fn payloads(&self) -> Payloads<'_> {
        Payloads { noise: self, start: fastrand::usize(..PERIOD) }
    }
}

pub(crate) struct Payloads<'a> {
    noise: &'a Noise,
    start: usize,
}

impl<'a> Payloads<'a> {
    pub(crate) fn take(&mut self) -> &'a [u8] {
        let Noise { bytes, window } = self.noise;
        self.start = (self.start + window) % PERIOD;
        &bytes[self.start..][..*window]
    }
}
