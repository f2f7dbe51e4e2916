//! A device that stands still until it is told, and a waker that can be watched.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use barelog::{Error, Options, Store, Token, Writer};
use barelog_nvme::sim::Disk;

use crate::{record, small};

/// What has not happened after this long never will.
pub(crate) const FOR_EVER: Duration = Duration::from_secs(120);

/// A store whose disk takes no transfer while the mutex is held.
pub(crate) fn gated(options: Options) -> (Store, Arc<Mutex<()>>) {
    let (disk, gate) = (Disk::new(Default::default()), Arc::<Mutex<()>>::default());
    let store = Store::create(disk.open().unwrap(), options).unwrap();
    let for_disk = Arc::clone(&gate);
    disk.inject(move |_| {
        drop(for_disk.lock());
        None
    });
    (store, gate)
}

pub(crate) fn cramped() -> Options {
    small().retained_capacity(100_000)
}

/// Appends until the store is busy, which it stays while its gate is held.
pub(crate) fn crowd(writer: &mut Writer) -> Vec<Token> {
    let append = || match writer.try_append(&record(0, 100)) {
        Err(Error::Busy(_)) => None,
        admitted => Some(admitted.unwrap()),
    };
    std::iter::from_fn(append).collect()
}

struct Tell(Sender<()>);

impl Wake for Tell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

pub(crate) struct Watch(Waker, Receiver<()>);

impl Watch {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = channel();
        Self(Arc::new(Tell(sender)).into(), receiver)
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.0)
    }

    pub(crate) fn was_woken(&self) -> bool {
        self.1.try_recv().is_ok()
    }

    #[track_caller]
    pub(crate) fn await_wake(&self) {
        self.1.recv_timeout(FOR_EVER).expect("the task is woken");
    }
}
