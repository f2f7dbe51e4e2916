//! Group commit: whoever finds no write under way makes the next one, for all who wait.

use std::sync::{Condvar, Mutex, MutexGuard};

use anyhow::{Result, bail};

/// `T` gathers the appends of the open group.
pub(super) struct GroupCommit<T> {
    state: Mutex<State<T>>,
    written: Condvar,
}

struct State<T> {
    open: T,
    open_group: u64,
    /// The groups before this one are durable. If it is not the open one, it is being written.
    durable_before: u64,
    /// A notification is a system call, which a lone writer should not pay for.
    has_sleepers: bool,
    failure: Option<anyhow::Error>,
}

impl<T> GroupCommit<T> {
    pub(super) fn new(open: T) -> Self {
        let state =
            State { open, open_group: 0, durable_before: 0, has_sleepers: false, failure: None };
        Self { state: state.into(), written: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().expect("no thread panics under the lock")
    }

    /// Adds to the open group. Returns the group's number, and what `add` returned.
    pub(super) fn join<R>(&self, add: impl FnOnce(&mut T) -> R) -> (u64, R) {
        let mut state = self.lock();
        (state.open_group, add(&mut state.open))
    }

    pub(super) fn is_durable(&self, group: u64) -> bool {
        self.lock().durable_before > group
    }

    /// Returns once the group is durable. The leader calls `close` under the lock, and then the
    /// write that `close` returned outside it, while the next group forms.
    pub(super) fn wait<W: FnOnce() -> Result<()>>(
        &self,
        group: u64,
        close: impl FnOnce(&mut T) -> W,
    ) -> Result<()> {
        let mut state = self.lock();
        loop {
            if state.durable_before > group {
                return Ok(());
            }
            if let Some(error) = &state.failure {
                bail!("a write or its sync failed: {error}");
            }
            if state.durable_before == state.open_group {
                break;
            }
            state.has_sleepers = true;
            state = self.written.wait(state).expect("no thread panics under the lock");
        }
        let write = close(&mut state.open);
        state.open_group += 1;
        drop(state);

        let written = write();
        let mut state = self.lock();
        match &written {
            Ok(()) => state.durable_before = state.open_group,
            Err(error) => state.failure = Some(anyhow::anyhow!("{error:#}")),
        }
        let has_sleepers = std::mem::take(&mut state.has_sleepers);
        drop(state);
        if has_sleepers {
            self.written.notify_all();
        }
        written
    }
}

#[cfg(test)]
mod tests {
    use std::{mem, thread};

    use super::*;

    #[test]
    fn no_wait_returns_before_its_append_is_written() {
        let (groups, written) = (&GroupCommit::new(Vec::new()), &Mutex::new(Vec::new()));
        let append = move |number: u32| {
            let (group, ()) = groups.join(|open| open.push(number));
            let close = |open: &mut Vec<u32>| {
                let closed = mem::take(open);
                move || {
                    thread::yield_now();
                    written.lock().unwrap().extend(closed);
                    Ok(())
                }
            };
            groups.wait(group, close).unwrap();
            assert!(written.lock().unwrap().contains(&number));
        };
        thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || (thread * 50..(thread + 1) * 50).for_each(append));
            }
        });
        assert_eq!(written.lock().unwrap().len(), 400);
    }

    #[test]
    fn a_failed_write_fails_its_group_and_every_later_one() {
        let groups = GroupCommit::new(());
        assert!(groups.wait(0, |()| || bail!("no space")).is_err());
        for group in [0, 1] {
            assert!(groups.wait(group, |()| || Ok(())).is_err() && !groups.is_durable(group));
        }
    }
}
