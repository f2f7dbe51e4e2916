//! One node: its store, its command line, and the process that runs them now, if any.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::Signal;
use tokio::net::TcpStream;

use super::{Disk, Process, SERVER, Site, contains, until};

pub(crate) type NodeId = u64;

/// How many of a log's last lines a failed test shows.
const SHOWN: usize = 60;

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) address: SocketAddr,
    /// A file, or the device of its disk.
    pub(crate) store: PathBuf,
    program: Mutex<PathBuf>,
    flags: Mutex<Vec<String>>,
    log: PathBuf,
    /// How much of the log is from earlier processes.
    logged_before: AtomicUsize,
    process: Mutex<Option<Process>>,
    disk: Option<Disk>,
}

impl Node {
    pub(super) fn new(site: &Site, id: NodeId, flags: Vec<String>, disk: Option<Disk>) -> Self {
        let file = || site.path(&format!("{id}.barelog"));
        Self {
            id,
            address: site.address(id),
            store: disk.as_ref().map_or_else(file, |disk| disk.device.clone()),
            program: Mutex::new(SERVER.into()),
            flags: Mutex::new(flags),
            log: site.path(&format!("{id}.log")),
            logged_before: AtomicUsize::new(0),
            process: Mutex::default(),
            disk,
        }
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets a flag that takes a value, from the next start on.
    pub(crate) fn set_flag(&self, name: &str, value: &str) {
        let mut flags = self.flags.lock().unwrap();
        flags.retain(|flag| flag.split('=').next() != Some(name));
        flags.push(format!("{name}={value}"));
    }

    /// Runs another server from the next start on.
    pub(crate) fn set_program(&self, program: impl Into<PathBuf>) {
        *self.program.lock().unwrap() = program.into();
    }

    /// Adds a flag that takes none.
    pub(crate) fn add_switch(&self, name: &str) {
        self.flags.lock().unwrap().push(name.into());
    }

    /// Starts the process, and waits for nothing.
    pub(crate) fn spawn(&self) {
        let mut arguments = self.flags.lock().unwrap().clone();
        arguments.push(self.store.to_str().unwrap().into());
        self.logged_before.store(self.log().len(), Ordering::Relaxed);
        let mut command = Command::new(&*self.program.lock().unwrap());
        let earlier = self.process().replace(Process::of(command.args(arguments), &self.log));
        assert!(earlier.is_none(), "node {} was running already", self.id);
    }

    /// Returns when it takes connections, which are answered once its store is open.
    pub(crate) async fn start(&self) {
        self.spawn();
        self.listens().await;
    }

    pub(super) async fn listens(&self) {
        until("the node listens", async || {
            assert!(self.is_running(), "node {} has ended by itself", self.id);
            TcpStream::connect(self.address).await.is_ok()
        })
        .await;
    }

    /// A paused one runs too.
    pub(crate) fn is_running(&self) -> bool {
        self.process().as_mut().is_some_and(|process| process.status().is_none())
    }

    /// With SIGKILL. A stalled disk must be healed first, or the process cannot end.
    pub(crate) fn kill(&self) {
        self.signal(Signal::KILL);
        self.process().take();
    }

    /// Ends it, and drops what its disk had not flushed. The disk must be recording.
    pub(crate) fn cut_power(&self, seed: u64) {
        self.disk().stall();
        self.signal(Signal::KILL);
        self.disk().try_tell(&format!("cut {seed}")).unwrap();
        self.process().take();
    }

    /// The file that has its store's bytes.
    pub(super) fn image(&self) -> &Path {
        self.disk.as_ref().map_or(&self.store, |disk| &disk.image)
    }

    /// With SIGTERM, after which it must end with success.
    pub(crate) async fn stop(&self) {
        self.signal(Signal::TERM);
        let mut process = self.process().take().unwrap();
        assert_eq!(process.ended().await.code(), Some(0), "node {} did not stop cleanly", self.id);
    }

    /// Kills it, and starts it again at once.
    pub(crate) async fn restart(&self) {
        self.kill();
        self.start().await;
    }

    pub(crate) fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub(crate) fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.process().as_mut().expect("the node is not running").signal(signal);
    }

    /// Removes the file of a node that is down.
    pub(crate) fn wipe(&self) {
        assert!(!self.is_running() && self.disk.is_none());
        std::fs::remove_file(&self.store).unwrap();
    }

    /// Whether this text has been written to its file.
    pub(crate) fn has_written(&self, text: &str) -> bool {
        contains(&std::fs::read(&self.store).unwrap(), text)
    }

    pub(crate) fn disk(&self) -> &Disk {
        self.disk.as_ref().expect("the plan gives this node no faulty disk")
    }

    /// All that its processes have printed.
    pub(crate) fn log(&self) -> String {
        String::from_utf8(std::fs::read(&self.log).unwrap_or_default()).unwrap()
    }

    /// Waits until its latest process has printed this.
    pub(crate) async fn logs(&self, text: &str) {
        let before = self.logged_before.load(Ordering::Relaxed);
        let has_logged = async || self.log()[before..].contains(text);
        until(&format!("node {} logs {text:?}", self.id), has_logged).await;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(disk) = &self.disk {
            let _ = disk.try_tell("heal");
        }
        self.process().take();
        let log = self.log();
        let has_panicked = log.contains("panicked at");
        if has_panicked || std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let panics = lines.windows(2).filter(|pair| pair[0].contains("panicked at")).flatten();
            let shown = panics.take(SHOWN).chain(&lines[lines.len().saturating_sub(SHOWN)..]);
            shown.for_each(|line| eprintln!("node {}: {line}", self.id));
        }
        assert!(!has_panicked || std::thread::panicking(), "node {} has panicked", self.id);
    }
}
