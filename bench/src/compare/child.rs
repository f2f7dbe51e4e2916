//! A measurement's process. Each is a fresh one, so that none inherits another's heap or threads.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{env, fmt, thread};

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::Value;

/// Its arguments hold no spaces, as it runs in the scratch folder and names files relative to that.
#[derive(Clone)]
pub(super) enum Child {
    Bench(String),
    /// The same, with all its threads on one core.
    Pinned(String),
    Probe(String),
    Fio(String),
}

impl fmt::Display for Child {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bench(arguments) => write!(formatter, "barelog-bench {arguments}"),
            Self::Pinned(arguments) => {
                write!(formatter, "taskset -c CORE barelog-bench {arguments}")
            }
            Self::Probe(arguments) => write!(formatter, "barelog-bench probe {arguments}"),
            Self::Fio(arguments) => write!(formatter, "fio {arguments}"),
        }
    }
}

impl Child {
    /// Returns the JSON that it printed.
    pub(super) fn run(&self, folder: &Path) -> Result<Value> {
        let output = self.output(folder).with_context(|| format!("cannot start {self}"))?;
        let (text, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        // A probe kills itself once it has reported.
        let was_killed = matches!(self, Self::Probe(_))
            && output.status.signal() == Some(Signal::SIGKILL as i32);
        let status = output.status;
        ensure!(status.success() || was_killed, "{self}: {status}: {}", errors.trim());
        // fio may print notes before its JSON.
        let json = &text[text.find('{').unwrap_or(0)..];
        serde_json::from_str(json).with_context(|| format!("{self} gave no report: {status}"))
    }

    fn output(&self, folder: &Path) -> Result<Output> {
        let (Self::Bench(arguments)
        | Self::Pinned(arguments)
        | Self::Probe(arguments)
        | Self::Fio(arguments)) = self;
        let mut command = Command::new(match self {
            Self::Fio(_) => "fio".into(),
            _ => env::current_exe()?,
        });
        command.arg(if matches!(self, Self::Probe(_)) { "probe" } else { "--output-format=json" });
        command.args(arguments.split_whitespace()).current_dir(folder).stdin(Stdio::null());
        // A process inherits the cores of the thread that starts it.
        let start = || {
            if matches!(self, Self::Pinned(_)) {
                pin_this_thread()?;
            }
            Ok(command.output()?)
        };
        thread::scope(|scope| scope.spawn(start).join().expect("starting a process does not panic"))
    }
}

fn pin_this_thread() -> Result<()> {
    let this = Pid::from_raw(0);
    let allowed = sched_getaffinity(this)?;
    let last = (0..CpuSet::count()).rfind(|&core| allowed.is_set(core) == Ok(true));
    let mut one = CpuSet::new();
    one.set(last.context("no core is allowed")?)?;
    Ok(sched_setaffinity(this, &one)?)
}
