//! Whether slices scale: small appends of one polled core, of two cores on two slices of one
//! modelled drive, and of two processes that have a drive each and so share only the machine.
//!
//! ```text
//! cargo bench -p barelog-bench --bench slices
//! ```

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result, ensure};
use barelog::polled::{Core, Token, Writer};
use barelog::slices::{self, Layout};
use barelog::{Error, Options};
use barelog_nvme::null::{Model, open_modelled};
use barelog_nvme::{DeviceOptions, Queue};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const ROUNDS: usize = 9;
const WARM_UP: Duration = Duration::from_millis(100);
const MEASURED: Duration = Duration::from_millis(400);
const RECORD: [u8; 256] = [7; 256];
const IN_FLIGHT: usize = 4096;
const APPENDS_BETWEEN_POLLS: usize = 1024;
/// The records that a partition keeps, and how many are appended between two trims.
const KEPT: u64 = 1 << 18;
const SLICE_SIZE: u64 = 2 << 30;
const NAMES: [&str; 2] = ["a", "b"];
const THIS_THREAD: Pid = Pid::from_raw(0);

fn main() -> Result<()> {
    if let [_, flag, cpu] = &env::args().collect::<Vec<_>>()[..]
        && flag == "--child"
    {
        return child(cpu.parse()?);
    }
    let allowed = sched_getaffinity(THIS_THREAD)?;
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    let cpus = Vec::from_iter(cpus.take(2));
    ensure!(cpus.len() == 2, "this needs two CPUs");

    let mut rounds = [[0.0; 3]; ROUNDS];
    for (round, rates) in rounds.iter_mut().enumerate() {
        // Each of the three comes first in turn.
        for which in (round..round + 3).map(|step| step % 3) {
            rates[which] = match which {
                0 => threads(&cpus[round % 2..][..1])?,
                1 => threads(&cpus)?,
                _ => processes(&cpus)?,
            };
        }
    }
    println!(
        "Appends of {} B, {IN_FLIGHT} in flight, on a modelled drive of 10 µs with no limit on \
         bandwidth; {ROUNDS} rounds\n{:40}{:>8}{:>8}{:>8}",
        RECORD.len(),
        "",
        "median",
        "lowest",
        "highest"
    );
    let print = |what: &str, figure: fn([f64; 3]) -> f64| {
        let mut all = rounds.map(figure);
        all.sort_by(f64::total_cmp);
        println!("{what:40}{:8.2}{:8.2}{:8.2}", all[ROUNDS / 2], all[0], all[ROUNDS - 1]);
    };
    print("one core, M/s", |rates| rates[0] / 1e6);
    print("two cores on two slices, M/s", |rates| rates[1] / 1e6);
    print("two independent processes, M/s", |rates| rates[2] / 1e6);
    print("two slices / one core", |rates| rates[1] / rates[0]);
    print("two processes / one core", |rates| rates[2] / rates[0]);
    print("two slices / two processes", |rates| rates[1] / rates[2]);
    Ok(())
}

/// A drive with two slices. It copies no record, as a real drive takes them by DMA. Its link has no
/// limit, which two slices would share and two processes would not.
fn drive() -> Result<Queue> {
    let mut model = Model::default();
    (model.lossy, model.bandwidth) = (true, 0);
    let drive = open_modelled(2 * SLICE_SIZE, &model, &DeviceOptions::default())?;
    slices::create(drive.add_queue()?, &NAMES, Layout::default(), Options::default())?;
    Ok(drive)
}

/// The total rate of a thread on each of these CPUs, all on one drive.
fn threads(cpus: &[usize]) -> Result<f64> {
    let (drive, ready) = (drive()?, &Barrier::new(cpus.len()));
    let queues = NAMES[..cpus.len()].iter().map(|name| slices::open(&drive, name));
    let queues = queues.collect::<Result<Vec<_>, _>>()?;
    thread::scope(|scope| {
        let start = |(queue, &cpu)| {
            scope.spawn(move || {
                let load = Load::new(queue, cpu);
                ready.wait();
                load?.rate()
            })
        };
        let threads = Vec::from_iter(queues.into_iter().zip(cpus).map(start));
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
    })
}

/// The total rate of a process on each of these CPUs.
fn processes(cpus: &[usize]) -> Result<f64> {
    let mut children = Vec::new();
    for cpu in cpus {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--child", &cpu.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        lines.next().context("a child failed to start")??;
        children.push((child, lines));
    }
    // The end of its input starts a child.
    children.iter_mut().for_each(|(child, _)| child.stdin = None);
    let mut total = 0.0;
    for (mut child, mut lines) in children {
        total += lines.next().context("a child gave no rate")??.parse::<f64>()?;
        child.wait()?;
    }
    Ok(total)
}

fn child(cpu: usize) -> Result<()> {
    let load = Load::new(slices::open(&drive()?, NAMES[0])?, cpu)?;
    writeln!(io::stdout(), "ready")?;
    io::read_to_string(io::stdin())?;
    Ok(writeln!(io::stdout(), "{}", load.rate()?)?)
}

/// A core that appends to one partition, and trims it.
struct Load {
    core: Core,
    writer: Writer,
    in_flight: VecDeque<Token>,
    durable: u64,
    trimmed: u64,
}

impl Load {
    fn new(slice: Queue, cpu: usize) -> Result<Self> {
        let mut only = CpuSet::new();
        only.set(cpu)?;
        sched_setaffinity(THIS_THREAD, &only)?;
        let mut core = Core::create(slice, Options::default())?;
        let writer = core.partition("log").and_then(|log| core.writer(log))?;
        Ok(Self { core, writer, in_flight: VecDeque::new(), durable: 0, trimmed: 0 })
    }

    /// Durable appends a second.
    fn rate(mut self) -> Result<f64> {
        self.run_for(WARM_UP)?;
        let (before, began) = (self.durable, Instant::now());
        self.run_for(MEASURED)?;
        Ok((self.durable - before) as f64 / began.elapsed().as_secs_f64())
    }

    fn run_for(&mut self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            for _ in 0..APPENDS_BETWEEN_POLLS.min(IN_FLIGHT - self.in_flight.len()) {
                match self.core.append(&self.writer, &RECORD) {
                    Ok(token) => self.in_flight.push_back(token),
                    Err(Error::Busy(_)) => break,
                    Err(error) => return Err(error.into()),
                }
            }
            self.core.poll();
            while let Some(outcome) = self.in_flight.front().and_then(Token::outcome) {
                outcome?;
                self.in_flight.pop_front();
                self.durable += 1;
            }
            if self.durable >= self.trimmed + 2 * KEPT {
                match self.core.trim(&self.writer, self.trimmed + KEPT) {
                    Ok(_token) => self.trimmed += KEPT,
                    Err(Error::Busy(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }
}
