//! Makes a new store of a stream of items, from a backup or a salvage.

use std::collections::VecDeque;
use std::time::Duration;

use super::target::{self, Original};
use crate::backup::items::{Item, RUN, Visit};
use crate::change::Change;
use crate::polled::{Core, Token, Writer};
use crate::write::{Operation, Share, Source, Step};
use crate::{Device, Error, Options, Result};

/// How long to wait for the device before asking a busy store again.
const RETRY: Duration = Duration::from_millis(100);
/// What a submission counts for, beyond its records, towards the next poll.
const SUBMISSION: usize = 256;

/// Makes a closed store on `target` of the items that `feed` gives to its argument. Only if the
/// options overwrite can `feed` be called a second time, to start again.
pub(crate) fn build(
    target: Device,
    mut options: Options,
    original: Original,
    feed: &mut dyn FnMut(&mut Visit) -> Result<()>,
) -> Result<()> {
    if options.device.read_only {
        return Err(Error::ReadOnly);
    }
    (options.scrub_interval, options.restoring) = (None, true);
    target::build(target, &options, &original, &mut |core| {
        let mut filler = Filler { core, writer: None, tokens: VecDeque::new(), unpolled: 0 };
        feed(&mut |item, records, payload| filler.put(item, records, payload))?;
        filler.tokens.iter().try_for_each(|token| filler.core.wait_for(token))
    })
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
            Item::Resume { name } => {
                self.writer = Some(self.core.writer(self.core.existing_partition(name)?)?);
                return Ok(());
            }
            Item::Run { time, count, .. } => {
                let share =
                    Share::new(count as usize, payload, records.len(), Source::Encoded(records));
                Operation::Append(Share { timestamp: Some(time), ..share })
            }
            Item::Metadata { key, value } => {
                Operation::Change(Change::SetMetadata { key, value: Some(value) })
            }
            Item::Origin { .. } | Item::Base { .. } | Item::Continued { .. } | Item::End { .. } => {
                return Ok(());
            }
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
