//! Runs a task in a fresh process, and tells what a process has used.

use std::fmt::Debug;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::libc;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Has a child do the task of this name, and returns its answer.
pub(crate) fn run<T: DeserializeOwned>(name: &str, task: impl Serialize + Debug) -> Result<T> {
    let output = Command::new(std::env::current_exe()?)
        .args(["--child", &serde_json::json!({ name: task }).to_string()])
        .stderr(Stdio::inherit())
        .output()?;
    let ended = output.status.success() || output.status.signal() == Some(libc::SIGKILL);
    ensure!(ended, "{task:?} failed: {}", output.status);
    serde_json::from_slice(&output.stdout).with_context(|| format!("{task:?} gave no answer"))
}

pub(crate) fn answer(value: &impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(value)?);
    Ok(())
}

/// The most bytes that this process has had resident. `getrusage` would count its parent's too.
pub(crate) fn peak_memory() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(line.context("the kernel does not report VmHWM")?.trim().parse::<u64>()? << 10)
}

/// The bytes that are allocated now, with the allocator's headers and rounding.
pub(crate) fn heap() -> u64 {
    // SAFETY: it takes no argument, and reads the allocator's state under the allocator's locks.
    let info = unsafe { libc::mallinfo2() };
    (info.uordblks + info.hblkhd) as u64
}

pub(crate) fn cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64))
}
