//! Range reads, and the binary bodies of appends.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{BufMut, Bytes};
use http::HeaderValue;
use http::header::ACCEPT;

use crate::call::Call;
use crate::fetched::{Fetched, decode};
use crate::router::Deadline;
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// The most records that a server takes in one batch.
pub const MAX_BATCH_RECORDS: usize = 65_536;

pub(crate) const MEDIA_TYPE: &str = "application/vnd.barelog.records";
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_BYTES: u64 = 8 << 20;

/// Which records to [fetch](crate::Partition::fetch).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Fetch {
    from: Option<u64>,
    since: Option<u64>,
    count: Option<u64>,
    max_bytes: Option<u64>,
    wait: Duration,
}

impl Fetch {
    /// From the first record that is kept.
    pub fn first() -> Self {
        Self::default()
    }

    /// From this offset. One that was trimmed fails with [`ErrorKind::Trimmed`].
    pub fn from(offset: u64) -> Self {
        Self { from: Some(offset), ..Self::default() }
    }

    /// From the first record that is not older than `time`.
    pub fn since(time: SystemTime) -> Self {
        let micros = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().div_ceil(1000);
        Self { since: Some(micros.try_into().unwrap_or(u64::MAX)), ..Self::default() }
    }

    /// At most so many records.
    pub fn count(self, count: u64) -> Self {
        Self { count: Some(count), ..self }
    }

    /// Stops at so many bytes of payload, though never before the first record. 1 MiB by default,
    /// and cut to 8 MiB.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes.min(MAX_BYTES)), ..self }
    }

    /// At the end, waits so long for a record. It is cut to 30 s.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait: wait.min(MAX_WAIT), ..self }
    }

    pub(crate) async fn send(self, target: &Target, timeout: Duration) -> Result<Fetched> {
        let call = self.call(target.path("/records"));
        let body = target.send(&call, Deadline::after(timeout + call.wait())).await?;
        decode(body)
            .ok_or_else(|| Error::new(ErrorKind::Protocol, "the answer is not a range of records"))
    }

    fn call(self, path: String) -> Call {
        Call::read(path)
            .header(ACCEPT, HeaderValue::from_static(MEDIA_TYPE))
            .query("from", self.from)
            .query("since", self.since)
            .query("count", self.count)
            .query("max_bytes", self.max_bytes)
            .poll(self.wait)
    }
}

pub(crate) fn encode(records: &[impl AsRef<[u8]>]) -> Result<Bytes> {
    if records.is_empty() {
        return Err(Error::invalid("a batch has at least one record"));
    }
    let size = records.iter().map(|record| size_of::<u32>() + record.as_ref().len()).sum();
    if u32::try_from(size).is_err() {
        return Err(Error::new(ErrorKind::TooLarge, "the batch is over 4 GiB; split it"));
    }
    let mut body = Vec::with_capacity(size);
    for record in records.iter().map(AsRef::as_ref) {
        body.put_u32(record.len() as u32);
        body.put_slice(record);
    }
    Ok(body.into())
}

pub(crate) fn encode_timed(records: &[(SystemTime, impl AsRef<[u8]>)]) -> Result<Bytes> {
    let mut body = Vec::new();
    for (time, record) in records {
        let (micros, record) =
            (time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros(), record.as_ref());
        body.put_u64(micros.try_into().unwrap_or(u64::MAX));
        body.put_u32(
            record
                .len()
                .try_into()
                .map_err(|_| Error::new(ErrorKind::TooLarge, "a record is over 4 GiB"))?,
        );
        body.put_slice(record);
    }
    Ok(body.into())
}
