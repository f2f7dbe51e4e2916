//! A record that the caller writes straight into the store's memory.

use std::fmt;
use std::ops::{Deref, DerefMut};

use barelog_nvme::Buffer;
use barelog_segments::{Body, Format};
use barelog_wal::OpenId;

use crate::handle::Writer;
use crate::write::{Operation, Share, Source, Step};
use crate::{Error, Result};

/// Room for one record, in memory that the device can reach. It dereferences to its bytes, which
/// begin on a 64-byte boundary and hold anything until they are filled.
///
/// A record of the [body threshold](crate::Options::body_threshold) or more goes to the device from
/// here, without a copy unless its partition compresses. It gets its offset when it is committed, so filling it holds nobody up,
/// and dropping it leaves no trace.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = barelog::Store::create(&folder.path().join("log"), Default::default())?;
/// let pages = store.partition("pages")?;
/// let mut writer = pages.writer();
/// let mut room = writer.reserve(1 << 20)?;
/// room[..100_000].fill(7); // compress or serialize into it
/// room.truncate(100_000);
/// writer.commit(&mut room)?.wait()?;
/// assert_eq!(*pages.get(0)?.unwrap(), [7; 100_000]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing is stored until it is committed"]
pub struct Reservation {
    /// `None` once it is committed.
    buffer: Option<Buffer>,
    length: usize,
    open: OpenId,
    format: Format,
    /// A shorter record is copied out.
    in_place_from: usize,
}

impl Reservation {
    pub(crate) fn new(
        buffer: Buffer,
        length: usize,
        open: OpenId,
        format: Format,
        in_place_from: usize,
    ) -> Self {
        Self { buffer: Some(buffer), length, open, format, in_place_from }
    }

    /// Shortens the record.
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Has `submit` admit the record. If that fails, the reservation is as it was.
    pub(crate) fn commit_with<T>(
        &mut self,
        writer: Writer,
        submit: impl FnOnce(&mut [Step]) -> Result<T>,
    ) -> Result<T> {
        if self.buffer.is_none() || self.open.0 != writer.partition.open {
            return Err(Error::StaleHandle);
        }
        let submitted = match self.buffer.take_if(|_| self.length >= self.in_place_from) {
            None => submit(&mut [Step::new(writer, Operation::Append(Share::of(&&[&**self][..])))]),
            Some(buffer) => {
                let share = Share::new(
                    1,
                    self.length,
                    Body::encoded_in_place(self.length),
                    Source::Encoded(&[]),
                );
                let body = Some(Body::around(buffer, &self.format, self.length));
                let mut steps = [Step::new(writer, Operation::Append(Share { body, ..share }))];
                let submitted = submit(&mut steps);
                if let [Step { operation: Operation::Append(refused), .. }] = steps {
                    self.buffer = refused.body.map(Body::into_buffer);
                }
                submitted
            }
        };
        submitted.inspect(|_| (self.buffer, self.length) = (None, 0))
    }
}

impl Deref for Reservation {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[Body::IN_PLACE..][..self.length])
    }
}

impl DerefMut for Reservation {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[Body::IN_PLACE..][..self.length])
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Reservation({} bytes)", self.length)
    }
}
