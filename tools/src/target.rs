//! The DEVICE argument, and the ways in which commands open it.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use barelog::{Error, IoMode, Key, Locator, Options, Recovery, Store, Token, Writer};

use crate::output::{counted, note, waiting};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Io {
    /// io_uring where it is allowed, and otherwise sync
    #[default]
    Auto,
    /// io_uring, or an error
    Uring,
    /// Blocking system calls on a few threads
    Sync,
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// A file, a block device, /dev/ng0n1, vfio://0000:01:00.0[/NSID], vfio-user://SOCKET or slice://NAME@DEVICE
    device: PathBuf,
    #[arg(from_global)]
    io: Io,
    #[arg(from_global)]
    key_file: Option<PathBuf>,
    #[arg(from_global)]
    wait: Option<Duration>,
    /// The file is read once, since it may be a pipe.
    #[arg(skip)]
    key: OnceCell<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    Writable,
}

impl Target {
    pub(crate) fn locator(&self) -> anyhow::Result<Locator> {
        anyhow::ensure!(
            self.roster().is_none(),
            "{}: this command needs a local store; on a server, use append, read, info, trim, delete, backup or restore",
            self.name()
        );
        Ok(Locator::parse(&self.device)?)
    }

    /// The DEVICE, if it names servers.
    pub(crate) fn roster(&self) -> Option<&str> {
        let text = self.device.to_str()?;
        let (scheme, _) = text.split_once("://")?;
        ["http", "https"].iter().any(|ours| scheme.eq_ignore_ascii_case(ours)).then_some(text)
    }

    pub(crate) fn options(&self) -> anyhow::Result<Options> {
        if let (Some(path), None) = (&self.key_file, self.key.get()) {
            let key = read_key(path)?;
            self.key.get_or_init(|| key);
        }
        let options = Options::default().io(match self.io {
            Io::Auto => IoMode::Auto,
            Io::Uring => IoMode::Uring,
            Io::Sync => IoMode::Sync,
        });
        let options = options.lock_timeout(self.wait.unwrap_or_default());
        Ok(self.key.get().cloned().into_iter().fold(options, Options::key))
    }

    /// Whether an option was given that only a local store has a use for.
    pub(crate) fn has_local_options(&self) -> bool {
        self.key_file.is_some() || self.wait.is_some()
    }

    /// The device as the user spelled it, to begin a message with.
    pub(crate) fn name(&self) -> String {
        self.device.display().to_string()
    }

    /// Puts the device before an error, unless the error names it.
    pub(crate) fn blame(&self, error: Error) -> anyhow::Error {
        if self.is_named_in(&error) {
            error.into()
        } else {
            anyhow::Error::new(error).context(self.name())
        }
    }

    /// The library quotes a device's name, and spells out the namespace of a drive.
    fn is_named_in(&self, error: &Error) -> bool {
        let quoted = match self.locator() {
            Ok(Locator::Path(_)) | Err(_) => format!("{:?}", self.device),
            Ok(drive) => format!("{:?}", drive.to_string()),
        };
        // A partition may have its store's name.
        !matches!(error, Error::NoSuchPartition(_)) && error.to_string().contains(&quoted)
    }

    /// Like [`blame`](Self::blame), for a command that would make a store here.
    pub(crate) fn blame_new(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Damaged(_) => self.blame(error).context("no store is made without --force"),
            _ => self.blame(error),
        }
    }

    pub(crate) fn open(&self, access: Access) -> anyhow::Result<Store> {
        let options = self.options()?.read_only(access == Access::ReadOnly);
        let device = self.locator()?;
        self.opened(waiting("opening", || Store::open(device, options)), access)
    }

    /// Tells the user what an open found.
    pub(crate) fn opened(
        &self,
        store: barelog::Result<Store>,
        access: Access,
    ) -> anyhow::Result<Store> {
        let store = store.map_err(|error| self.blame(error))?;
        self.tell(store.notes(), store.recovery(), access);
        let remedy = match access {
            Access::ReadOnly => "`barelog checkpoint` repairs it",
            Access::Writable => "it is repaired now",
        };
        for damage in &store.recovery().damaged_copies {
            note(format_args!("{}: {damage}; {remedy}", self.name()));
        }
        Ok(store)
    }

    /// Reports fallbacks, and what a crash left at the end of the WAL.
    pub(crate) fn tell(&self, notes: &[String], recovery: &Recovery, access: Access) {
        let name = self.name();
        notes.iter().for_each(|text| note(format_args!("{name}: {text}")));
        if let Some(tail) = recovery.torn_tail {
            let fate = if access == Access::ReadOnly { "is left out" } else { "was cut" };
            note(format_args!("{name}: after a crash, {tail} {fate}"));
        }
        if access == Access::ReadOnly && recovery.unconfirmed_groups > 0 && !recovery.beside_owner {
            note(format_args!(
                "{name}: the store was not closed, and its tail of {} is unconfirmed: it is \
                 served, but may not be on the medium yet; `barelog checkpoint` confirms it",
                counted(recovery.unconfirmed_groups, "WAL group")
            ));
        }
    }

    /// Makes one durable change to a partition that must exist.
    pub(crate) fn change(
        &self,
        partition: &str,
        submit: impl FnOnce(&mut Writer) -> barelog::Result<Token>,
    ) -> anyhow::Result<()> {
        // A writable open writes to the store, which a mistyped name should not cause.
        Store::open(self.locator()?, self.options()?.read_only(true))
            .and_then(|store| store.existing_partition(partition).map(drop))
            .map_err(|error| self.blame(error))?;
        let store = self.open(Access::Writable)?;
        let changed = store
            .existing_partition(partition)
            .and_then(|partition| submit(&mut partition.writer())?.wait());
        changed.map_err(|error| self.blame(error))?;
        let closed = store.close().map_err(|error| self.blame(error));
        closed.context("the change is durable, but closing the store failed")
    }
}

pub(crate) fn read_key(path: &Path) -> anyhow::Result<Key> {
    Key::read(path).with_context(|| format!("cannot read a key from {path:?}"))
}
