//! A partition's retention policy, as its metadata holds it.

use std::time::Duration;

/// What a partition keeps. Records that either limit lets go are trimmed, but never past a
/// [hold](crate::Writer::set_hold). The default keeps everything.
///
/// The policy is stored with the partition. It is applied about once a second while the store is
/// open for writing, after each checkpoint, and whenever an append waits for space.
///
/// ```
/// # use std::time::Duration;
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let mut events = store.partition("events")?.writer();
/// let week = Duration::from_secs(7 * 24 * 3600);
/// events.set_hold("archiver", 0)?.wait()?; // until the archiver moves it on
/// events.set_retention(barelog::Retention::default().max_age(week).max_bytes(10 << 30))?.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Retention {
    /// Records whose timestamps are older than this go.
    pub max_age: Option<Duration>,
    /// The newest records that take this many bytes, framing and padding included, stay, and the
    /// older ones go. It is rounded up to a batch, or to about 32 KiB of small ones. One that a
    /// truncation has cut may count as if it were whole.
    pub max_bytes: Option<u64>,
}

/// Stands for no limit.
const NONE: u64 = u64::MAX;

impl Retention {
    /// Sets the limit on age, to the microsecond.
    pub fn max_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Sets the limit on size.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Its value in the metadata, if it limits anything.
    pub(crate) fn encode(self) -> Option<Box<[u8]>> {
        let age = self.max_age.and_then(|age| age.as_micros().try_into().ok());
        let limits = [age, self.max_bytes].map(|limit| limit.unwrap_or(NONE));
        (limits != [NONE; 2]).then(|| limits.map(u64::to_le_bytes).as_flattened().into())
    }

    pub(crate) fn decode(value: &[u8]) -> Option<Self> {
        let (&[age, size], []) = value.as_chunks() else { return None };
        let [age, size] =
            [age, size].map(|limit| Some(u64::from_le_bytes(limit)).filter(|&limit| limit != NONE));
        Some(Self { max_age: age.map(Duration::from_micros), max_bytes: size })
    }
}
