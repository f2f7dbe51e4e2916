//! A server's process, and what can be seen of it from outside.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

/// What has not happened by then never will.
const FOR_EVER: Duration = Duration::from_secs(240);

/// The unit of times in /proc.
const TICKS_A_SECOND: f64 = 100.0;

/// It is killed when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn start(command: &mut Command, log: &Path) -> std::io::Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        command.stdout(log.try_clone()?).stderr(log).spawn().map(Self)
    }

    pub(crate) fn freeze(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), Signal::STOP)?)
    }

    pub(crate) fn kill(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }

    fn proc(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.0.id()))?)
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.proc("stat")?;
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11);
        let ticks: Result<f64, _> = user_and_system.take(2).map(str::parse::<f64>).sum();
        Ok(ticks? / TICKS_A_SECOND)
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        resident_mib_of(self.0.id())
    }

    pub(crate) fn peak_mib(&self) -> Result<f64> {
        Ok(field(&self.proc("status")?, "VmHWM:")? / 1024.0)
    }

    /// By the kernel's count, which is exact for direct I/O.
    pub(crate) fn bytes_written(&self) -> Result<f64> {
        field(&self.proc("io")?, "write_bytes:")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn resident_mib_of(process: u32) -> Result<f64> {
    Ok(field(&fs::read_to_string(format!("/proc/{process}/status"))?, "VmRSS:")? / 1024.0)
}

pub(crate) fn cpu_seconds_of(processes: &[Process]) -> Result<f64> {
    processes.iter().map(Process::cpu_seconds).sum()
}

/// The number after `name`, on the line that begins with it.
fn field(text: &str, name: &str) -> Result<f64> {
    let mut lines = text.lines().map(str::split_whitespace);
    let value =
        lines.find_map(|mut words| words.next().filter(|&word| word == name).and(words.next()));
    Ok(value.with_context(|| format!("{name} is not reported"))?.parse()?)
}

pub(crate) fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    let held: Vec<_> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0")).collect();
    held.into_iter().map(|listener| Ok(listener?.local_addr()?)).collect()
}

/// One of a server's Prometheus metrics.
pub(crate) async fn metric(server: SocketAddr, name: &str) -> Result<f64> {
    let (mut stream, mut text) = (TcpStream::connect(server).await?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut text).await?;
    field(&text, name)
}

pub(crate) async fn until<T>(what: &str, look: impl AsyncFn() -> Option<T>) -> Result<T> {
    let found = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    };
    timeout(FOR_EVER, found).await.with_context(|| format!("waited in vain for {what}"))
}
