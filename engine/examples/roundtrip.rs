//! Stores a file's lines durably, reopens the store, reads them back and compares them.
//!
//! ```text
//! cargo run --release --example roundtrip -- FILE [DEVICE]
//! ```
//!
//! The store is a temporary file, unless `DEVICE` names a blank drive or a new file to keep it in.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use barelog::{Locator, Options, Store};

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("roundtrip: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let file = env::args_os().nth(1).ok_or("name a file whose lines to store")?;
    let text = fs::read(&file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
    let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    // The system's temporary folder may be in memory, where nothing is durable.
    let folder = tempfile::tempdir_in(".")?;
    let temporary = Locator::Path(folder.path().join("lines.barelog"));
    let device = env::args_os().nth(2).map_or(Ok(temporary), Locator::parse)?;

    let store = Store::create(device.clone(), Options::default())?;
    store.notes().iter().for_each(|note| eprintln!("note: {note}"));
    let mut writer = store.partition("lines")?.writer();
    let started = Instant::now();
    let mut last = None;
    for line in &lines {
        last = Some(writer.append(line)?);
    }
    // A partition's tokens resolve in order, and none succeeds after one that failed.
    last.map_or(Ok(()), |token| token.wait())?;
    let (seconds, backend) = (started.elapsed().as_secs_f64(), store.info()?.backend);
    store.close()?;

    let store = Store::open(device, Options::default().read_only(true))?;
    let mut records = store.partition("lines")?.read(..);
    for (number, line) in (1..).zip(&lines) {
        if records.next().transpose()?.as_deref() != Some(line) {
            return Err(format!("line {number} did not read back as it was stored").into());
        }
    }
    if records.next().is_some() {
        return Err("more lines read back than were stored".into());
    }
    println!(
        "{} lines ({} bytes) were durable after {:.2} ms through {backend}: {:.0} appends a second",
        lines.len(),
        text.len(),
        seconds * 1e3,
        lines.len() as f64 / seconds,
    );
    println!("reopened the store and read them back: all equal");
    Ok(())
}
