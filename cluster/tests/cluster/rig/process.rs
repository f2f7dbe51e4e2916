//! A `barelog-server` that does not outlive its test.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Site, eventually};

pub(crate) const SERVER: &str = env!("CARGO_BIN_EXE_barelog-server");

pub(crate) struct Process(Child);

impl Process {
    /// All that it prints is appended to `log`. It dies with the calling thread.
    pub(crate) fn start(arguments: &[impl AsRef<OsStr>], log: &Path) -> Self {
        Self::of(Command::new(SERVER).args(arguments), log)
    }

    pub(crate) fn of(command: &mut Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let die_along =
            || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: it makes one system call and allocates nothing, as a forked child may.
        unsafe { command.pre_exec(die_along) };
        Self(command.process_group(0).spawn().unwrap())
    }

    /// Runs one that must end by itself. Returns its exit status and what it printed.
    pub(crate) async fn run(site: &Site, arguments: &[&str]) -> (Option<i32>, String) {
        let log = site.file("run.log", "");
        let status = Self::start(arguments, log.as_ref()).ended().await;
        (status.code(), std::fs::read_to_string(log).unwrap())
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        assert_eq!(self.status(), None, "the server has ended by itself");
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// `None` while it runs.
    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    pub(crate) async fn ended(&mut self) -> ExitStatus {
        eventually("the server ends", async || self.status()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once it is reaped, its number may be another's.
        if self.status().is_none() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}
