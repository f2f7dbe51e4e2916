//! Makes a store from a backup.

use std::collections::VecDeque;
use std::time::Duration;

use super::items::{self, Item, RUN};
use super::{BackupInfo, Progress, site};
use crate::polled::{Core, Token, Writer};
use crate::write::{Operation, Share, Source, Step};
use crate::{Device, Error, Options, Result};

/// How long to wait for the device before asking a busy store again.
const RETRY: Duration = Duration::from_millis(100);
/// What a submission counts for, beyond its records, towards the next poll.
const SUBMISSION: usize = 256;

/// Makes a closed store on `target` that holds what `backup` does: every partition with its
/// offsets, timestamps, metadata, positions, holds and retention. The store has a new id.
///
/// The whole backup is verified before the target is touched. The target must be missing or
/// blank, unless [`Options::overwrite`] is set, and must not be open. The WAL has the original's
/// size unless the options give one; a [cap](Options::max_size) comes from the options only.
///
/// If the restore fails or is cut at any step, the target has its old contents or the new, never
/// a mix. One exception: on a device that has no room for both stores, no store that opens or no
/// second queue, an open gives [`Error::UnfinishedRestore`] until a restore has succeeded.
///
/// ```
/// use barelog::{Options, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let [path, file, copy] = ["log", "backup", "copy"].map(|name| folder.path().join(name));
/// # let options = Options::default().wal_size(1 << 20);
/// let store = Store::create(&path, options)?;
/// store.partition("orders")?.writer().append(b"one espresso")?.wait()?;
/// store.backup(&file, |_| {})?;
///
/// barelog::restore(&file, &copy, Options::default(), |_| {})?;
/// let orders = Store::open(&copy, Options::default())?.existing_partition("orders")?;
/// assert_eq!(orders.get(0)?.as_deref(), Some(&b"one espresso"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn restore(
    backup: impl Into<Device>,
    target: impl Into<Device>,
    mut options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<BackupInfo> {
    if options.device.read_only {
        return Err(Error::ReadOnly);
    }
    (options.scrub, options.restoring) = (Default::default(), true);
    let mut backup = backup.into().open(&options.clone().read_only(true))?;
    let info = items::read(&mut backup, None, &mut progress)?;
    site::build(target.into(), &options, &info, &mut |core| {
        let mut filler = Filler { core, writer: None, tokens: VecDeque::new(), unpolled: 0 };
        let mut visit = |item: Item, records: &[u8], payload| filler.put(item, records, payload);
        items::read(&mut backup, Some(&mut visit), &mut progress)?;
        filler.tokens.iter().try_for_each(|token| filler.core.wait_for(token))
    })?;
    tracing::info!(info.partitions, info.records, info.bytes, "a backup is restored");
    Ok(info)
}

struct Filler<'a> {
    core: &'a mut Core,
    /// Of the partition at hand.
    writer: Option<Writer>,
    /// Those whose outcome has yet to be looked at.
    tokens: VecDeque<Token>,
    unpolled: usize,
}

impl Filler<'_> {
    fn put(&mut self, item: Item, records: &[u8], payload: usize) -> Result<()> {
        let operation = match item {
            Item::Partition { name, first_offset } => {
                let (partition, token) =
                    self.insist(|core| core.create_partition(name, first_offset.0))?;
                self.writer = Some(self.core.writer(partition)?);
                return self.follow(token, 0);
            }
            Item::Run { time, count, .. } => {
                let share =
                    Share::new(count as usize, payload, records.len(), Source::Encoded(records));
                Operation::Append(Share { timestamp: Some(time), ..share })
            }
            Item::Metadata { key, value } => Operation::SetMetadata(key, Some(value)),
            Item::Origin { .. } | Item::End { .. } => return Ok(()),
        };
        let writer = self.writer.expect("the reader checks that a partition comes first");
        let mut steps = [Step::new(writer, operation)];
        let token = self.insist(|core| core.submit_steps(&mut steps))?;
        self.follow(token, records.len())
    }

    /// Keeps a token to be looked at, and the device busy.
    fn follow(&mut self, token: Token, bytes: usize) -> Result<()> {
        self.tokens.push_back(token);
        self.unpolled += SUBMISSION + bytes;
        if self.unpolled >= RUN { self.poll(Duration::ZERO) } else { Ok(()) }
    }

    fn insist<T>(&mut self, mut ask: impl FnMut(&mut Core) -> Result<T>) -> Result<T> {
        loop {
            match ask(self.core) {
                Err(Error::Busy(_)) => self.poll(RETRY)?,
                answer => return answer,
            }
        }
    }

    /// Fails if a submission has.
    fn poll(&mut self, patience: Duration) -> Result<()> {
        self.core.wait(patience);
        self.unpolled = 0;
        while let Some(outcome) = self.tokens.front().and_then(Token::outcome) {
            outcome?;
            self.tokens.pop_front();
        }
        Ok(())
    }
}
