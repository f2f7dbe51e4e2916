//! Kills a writer again and again, and checks its store after each kill.

use std::io::{self, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail};
use barelog::Locator;
use nix::sys::signal::Signal;

use super::acknowledgement::Acknowledgement;
use super::drive::Drive;
use super::workload::Workload;
use crate::values::io_name;

const LEAST_KILLS: u32 = 3;
const LONGEST_LIFE: Duration = Duration::from_secs(4);

/// Each writer but the first begins by recovering the store. Returns what was shown.
pub(super) fn run(drive: &Drive, workload: Workload, time: Duration) -> Result<String> {
    workload.create(drive)?;
    let (began, mut kills, mut compared) = (Instant::now(), 0, 0);
    loop {
        kills += 1;
        let life = (time / LEAST_KILLS).min(LONGEST_LIFE).mul_f64(fastrand::f64());
        let acknowledged = write_and_kill(drive, workload, life)?;
        compared +=
            workload.check(drive, &acknowledged).with_context(|| format!("after kill {kills}"))?;
        if kills >= LEAST_KILLS && began.elapsed() >= time {
            workload.recover(drive, &acknowledged).context("after the last recovery")?;
            let records = acknowledged.records();
            return Ok(format!(
                "{kills} kills, {records} records acknowledged, {compared} compared"
            ));
        }
    }
}

/// The writer's life counts from its first acknowledgement. Returns its last.
fn write_and_kill(drive: &Drive, workload: Workload, life: Duration) -> Result<Acknowledgement> {
    let device = match &drive.locator {
        Locator::Path(path) => path.clone().into_os_string(),
        locator => locator.to_string().into(),
    };
    let mut writer = Command::new(env::current_exe().context("cannot find this program")?)
        .arg("qualify")
        .arg(device)
        .arg(format!("--writer={}", workload.seed))
        .arg(format!("--size={}", workload.working_set))
        .arg(format!("--io={}", io_name(drive.io)))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the writer")?;
    let mut lines = BufReader::new(writer.stdout.take().expect("it is piped"));
    let messages = writer.stderr.take().expect("it is piped");
    let (last, messages) = thread::scope(|scope| {
        let messages = scope.spawn(|| io::read_to_string(messages).unwrap_or_default());
        let first = Acknowledgement::read(&mut lines);
        let rest = scope.spawn(|| Acknowledgement::read_last(lines));
        if matches!(first, Ok(Some(_))) {
            thread::sleep(life);
        }
        writer.kill()?;
        let last = rest.join().expect("reading does not panic")?.or(first?);
        io::Result::Ok((last, messages.join().expect("reading does not panic")))
    })?;
    let status = writer.wait()?;
    // A writer that has said why it ends may yet be killed before it has ended.
    match last {
        Some(last) if status.signal() == Some(Signal::SIGKILL as i32) && messages.is_empty() => {
            Ok(last)
        }
        _ if messages.is_empty() => bail!("the writer ended by itself, with {status}"),
        _ => bail!("the writer failed: {}", messages.trim().trim_start_matches("barelog-bench: ")),
    }
}
