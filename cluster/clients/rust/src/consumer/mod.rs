//! A streaming consumer. A task, the [`reader`], fetches ahead of the caller.

mod reader;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use tokio::sync::mpsc;

use self::reader::Reader;
use crate::call::{Call, Replay};
use crate::router::Deadline;
use crate::target::Target;
use crate::{Error, ErrorKind, Fetch, Record, Result, positions};

/// Where a [`Consumer`] begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the first record that is kept.
    #[default]
    First,
    /// At this offset.
    Offset(u64),
    /// At the first record that is not older than this, or else at the end.
    Since(SystemTime),
    /// At the next record that is appended.
    End,
}

/// The settings of a [`Consumer`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct ConsumerOptions {
    name: Option<String>,
    start: Start,
}

impl ConsumerOptions {
    /// The name under which it [stores its position](Consumer::commit). It begins at that position, if there is one.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Where it begins if it has no stored position.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }
}

/// Gives a partition's records in order, each once, and waits at the end for more. It reads a few MiB
/// ahead, and waits for as long as the cluster is away.
///
/// It ends with an error if its next record is trimmed or lost, or the partition is deleted.
pub struct Consumer {
    pages: mpsc::Receiver<Result<Vec<Record>>>,
    page: VecDeque<Record>,
    failure: Option<Error>,
    position: u64,
    stored: Option<Stored>,
    target: Target,
    timeout: Duration,
}

/// What a consumer with a name knows of its position in the cluster.
struct Stored {
    path: String,
    confirmed: Option<u64>,
    /// Those that it has tried to store since, with no answer.
    doubtful: BTreeSet<u64>,
}

/// A server of release 0.1 gives no details.
#[derive(Deserialize)]
struct Described {
    id: Option<String>,
    first_offset: u64,
    next_offset: u64,
    positions: Option<BTreeMap<String, u64>>,
}

impl Consumer {
    pub(crate) async fn start(
        target: &Target,
        timeout: Duration,
        ConsumerOptions { name, start }: ConsumerOptions,
    ) -> Result<Self> {
        let describe = async |details: bool| {
            target
                .json(
                    &Call::read(target.path("")).query("details", details.then_some(true)),
                    Deadline::after(timeout),
                )
                .await
        };
        let Described { id, first_offset, next_offset, positions } = match describe(true).await {
            // A later node has forwarded it to a primary of release 0.1.
            Err(error) if error.kind() == ErrorKind::Conflict => describe(false).await?,
            described => described?,
        };
        let identified = id.map_or_else(|| target.clone(), |id| target.with_id(&id));
        let stored = name.map(|name| {
            let too_old = || {
                Error::new(
                    ErrorKind::Conflict,
                    "the server is too old for a consumer with a name; upgrade it",
                )
            };
            let confirmed = positions.ok_or_else(too_old)?.get(&name).copied();
            Ok(Stored {
                path: identified.position_path(&name)?,
                confirmed,
                doubtful: BTreeSet::new(),
            })
        });
        let stored = stored.transpose()?;
        let from = match (stored.as_ref().and_then(|stored| stored.confirmed), start) {
            (Some(offset), _) | (None, Start::Offset(offset)) => Some(offset),
            (None, Start::First) => None,
            (None, Start::End) => Some(next_offset),
            (None, Start::Since(time)) => {
                let found = Fetch::since(time).count(1).send(&identified, timeout).await?;
                Some(found.next_offset - found.records.len() as u64)
            }
        };
        let (sender, pages) = mpsc::channel(1);
        let reader = Reader {
            target: identified.clone(),
            fallback: Some(target.clone()),
            timeout,
            from,
            end: next_offset,
        };
        tokio::spawn(reader.run(sender));
        let position = from.unwrap_or(first_offset);
        Ok(Self {
            pages,
            page: VecDeque::new(),
            failure: None,
            position,
            stored,
            target: identified,
            timeout,
        })
    }

    /// The next record. To cancel it loses none.
    pub async fn next(&mut self) -> Result<Record> {
        loop {
            if let Some(record) = self.page.pop_front() {
                self.position = record.offset + 1;
                return Ok(record);
            }
            self.page = self.next_page().await?.into();
        }
    }

    /// The next records, at least one. To cancel it loses none.
    pub async fn next_batch(&mut self) -> Result<Vec<Record>> {
        let records = match self.page.is_empty() {
            true => self.next_page().await?,
            false => std::mem::take(&mut self.page).into(),
        };
        self.position = records.last().map_or(self.position, |last| last.offset + 1);
        Ok(records)
    }

    /// The offset after the last record that it has given.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Stores its [position](Self::position) under its name, so that the next consumer of that name goes on
    /// from there. It fails with [`ErrorKind::WrongPosition`] if anyone else has changed the stored one.
    pub async fn commit(&mut self) -> Result<()> {
        let nameless = || {
            Error::invalid(
                "the consumer has no name to store its position under; give its options one",
            )
        };
        let (stored, deadline) =
            (self.stored.as_mut().ok_or_else(nameless)?, Deadline::after(self.timeout));
        while stored.confirmed != Some(self.position) {
            // Positions only rise, so the condition refuses a copy that comes late.
            let call = positions::set_if(
                stored.path.clone(),
                stored.confirmed,
                self.position,
                Replay::Guarded,
            );
            let is_first_try = stored.doubtful.insert(self.position);
            stored.confirmed = match self.target.send(&call, deadline).await {
                Ok(_) => Some(self.position),
                Err(error) => {
                    if is_first_try && !error.is_unknown() {
                        stored.doubtful.remove(&self.position);
                    }
                    match error.kind() {
                        ErrorKind::WrongPosition { position: Some(found) }
                            if stored.doubtful.contains(&found) =>
                        {
                            Some(found)
                        }
                        _ => return Err(error),
                    }
                }
            };
            stored.doubtful.retain(|&tried| Some(tried) > stored.confirmed);
        }
        Ok(())
    }

    async fn next_page(&mut self) -> Result<Vec<Record>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let shut_down = || Err(Error::new(ErrorKind::Unreachable, "the runtime has shut down"));
        self.pages
            .recv()
            .await
            .unwrap_or_else(shut_down)
            .inspect_err(|error| self.failure = Some(error.clone()))
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Consumer").field("position", &self.position).finish_non_exhaustive()
    }
}
