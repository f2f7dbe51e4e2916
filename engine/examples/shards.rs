//! Thread per core: each shard has a thread, a slice of one device, a store and an event loop of its
//! own. The main thread stands in for the network and routes events by key.
//!
//! The device may be `vfio://0000:01:00.0`, a block device or a file. A blank one gets its slices.
//!
//! ```text
//! truncate --size 1G image
//! cargo run --release --example shards -- image SHARDS EVENTS
//! ```

use std::collections::VecDeque;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;
use std::{env, thread};

use barelog::polled::Core;
use barelog::slices::{self, Layout, SliceError};
use barelog::{Error, Locator, OpenError, Options};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How many events may wait for a shard. Beyond that, the store's backpressure reaches the sender.
const INBOX: usize = 4096;
/// How many events one iteration of the loop takes, so that a flood cannot delay the acknowledgements.
const EVENTS_IN_A_TURN: usize = 1024;
/// How long the loop sleeps on the device before it looks at its inbox again.
const NAP: Duration = Duration::from_micros(200);

#[derive(Default)]
struct Counts {
    durable: u64,
    busy: u64,
}

fn main() -> ExitCode {
    let outcome = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [device, shards, events]
            if let (Ok(shards @ 1..), Ok(events)) = (shards.parse(), events.parse()) =>
        {
            run(device, shards, events)
        }
        _ => Err("usage: shards DEVICE SHARDS EVENTS".into()),
    };
    if let Err(error) = outcome {
        eprintln!("shards: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// A slice for each shard. They are made on the first run.
fn divide(device: &Locator, shards: usize) -> Result<Vec<Locator>> {
    let found = match slices::list(device.clone(), Options::default()) {
        Err(Error::Open(why))
            if matches!(*why, OpenError::Slice { error: SliceError::NotSliced, .. }) =>
        {
            let names = Vec::from_iter((0..shards).map(|shard| format!("shard-{shard}")));
            slices::create(device.clone(), &names, Layout::default(), Options::default())?
        }
        found => found?,
    };
    // With another number of shards, a key would no longer find its events.
    if found.len() != shards {
        return Err(format!("{device} has {} slices, so run that many shards", found.len()).into());
    }
    (0..shards).map(|shard| Ok(device.slice(&format!("shard-{shard}"))?)).collect()
}

fn run(device: &str, shards: usize, events: usize) -> Result<()> {
    let slices = divide(&Locator::parse(device)?, shards)?;
    let allowed = sched_getaffinity(None)?;
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).cycle();
    let start = |(slice, cpu)| {
        let (sender, inbox) = mpsc::sync_channel(INBOX);
        (sender, thread::spawn(move || serve(slice, cpu, &inbox)))
    };
    let (senders, threads): (Vec<_>, Vec<_>) = slices.into_iter().zip(cpus).map(start).unzip();

    for key in 0..events {
        // A shard hangs up only when it has failed, and joining it says why.
        if senders[key % shards].send(format!("{key:<1000}").into_bytes()).is_err() {
            break;
        }
    }
    drop(senders);
    let outcomes: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    for (shard, outcome) in outcomes.into_iter().enumerate() {
        let Counts { durable, busy } = outcome?;
        println!("shard {shard}: {durable} events are durable; the store was busy {busy} times");
    }
    Ok(())
}

/// One shard's event loop. It ends when its inbox is closed and all that came is durable.
fn serve(slice: Locator, cpu: usize, inbox: &Receiver<Vec<u8>>) -> Result<Counts> {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only)?;
    // The smallest WAL, so that a short run meets backpressure.
    let mut core = Core::open_or_create(slice, Options::default().wal_size(1 << 20))?;
    let events = core.partition("events")?;
    let writer = core.writer(events)?;

    let mut counts = Counts::default();
    let mut in_flight = VecDeque::new();
    // An event that was received and not yet admitted. Nothing may overtake it.
    let mut held = None;
    let mut open = true;
    while open || !in_flight.is_empty() {
        // An idle core needs no polling, so the thread can sleep until there is work.
        if held.is_none() && core.is_idle() {
            held = inbox.recv().ok();
        }

        // All that is admitted between two polls shares a write.
        let mut patience = Duration::ZERO;
        for _ in 0..EVENTS_IN_A_TURN {
            let event = match held.take().map_or_else(|| inbox.try_recv(), Ok) {
                Ok(event) => event,
                Err(error) => {
                    (open, patience) = (error == TryRecvError::Empty, NAP);
                    break;
                }
            };
            match core.append(&writer, &event) {
                Ok(token) => in_flight.push_back(token),
                // Nothing was stored. Polling is what brings the room back.
                Err(Error::Busy(_)) => {
                    counts.busy += 1;
                    (held, patience) = (Some(event), NAP);
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }

        core.wait(patience);

        // A partition's tokens resolve in order, so only the oldest needs a look.
        while let Some(outcome) = in_flight.front().and_then(|token| token.outcome()) {
            outcome?;
            in_flight.pop_front();
            counts.durable += 1; // A server would answer its client here.
        }
    }
    // On this thread, since io_uring may cancel the transfers of one that has exited.
    core.close()?;
    Ok(counts)
}
