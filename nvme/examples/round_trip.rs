//! Writes blocks under one barrier, waits for the proof, and reads them back.
//!
//! ```text
//! cargo run -p barelog-nvme --example round_trip
//! cargo run -p barelog-nvme --example round_trip -- --overwrite vfio://0000:01:00.0
//! ```
//!
//! Without arguments it uses a nameless file in the current folder, which vanishes afterwards.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use barelog_nvme::{Address, Command, DeviceOptions, Extent, Geometry, Locator, Priority, Queue};

const BLOCK: usize = 64 << 10;
const BLOCKS: u64 = 64;

fn main() -> ExitCode {
    let Err(error) = open().and_then(round_trip) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn open() -> Result<Queue, Box<dyn Error>> {
    let options = DeviceOptions::default();
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            let (mut queue, _never_linked) =
                barelog_nvme::create_file(Path::new("round_trip.img"), &options)?;
            queue.run(Command::grow(Extent::new(Address(0), BLOCKS * BLOCK as u64)))?;
            Ok(queue)
        }
        [flag, device] if flag == "--overwrite" => {
            Ok(barelog_nvme::open(&Locator::parse(device)?, &options)?)
        }
        _ => Err("usage: round_trip [--overwrite DEVICE]; that destroys the first 4 MiB of DEVICE"
            .into()),
    }
}

fn round_trip(mut queue: Queue) -> Result<(), Box<dyn Error>> {
    let Geometry { size, sector_size, .. } = *queue.geometry();
    println!("{}: {size} bytes in sectors of {sector_size}", queue.backend());
    queue.notes().iter().for_each(|note| println!("note: {note}"));
    let mut pool = queue.pool(BLOCKS as usize * BLOCK);
    let address = |block| Address(block * BLOCK as u64);

    // Each buffer moves into the queue, so nothing can change it while the device has it.
    let (started, barrier) = (Instant::now(), queue.barrier(Priority::Normal));
    for block in 0..BLOCKS {
        let mut buffer = pool.take(BLOCK)?.ok_or("the pool is empty")?;
        buffer.fill(block as u8);
        queue.submit(Command::write(address(block), buffer).tag(block).under(&barrier));
    }
    // There is a proof only if every write succeeded and then left the cache.
    let proof = queue.wait_for_proof(barrier)?;
    let proven: u64 = proof.extents().iter().map(|extent| extent.length).sum();
    println!("{proven} bytes were durable after {:.1?}", started.elapsed());

    // The completions bring the buffers back, and each goes out again as a read.
    while let Some(completion) = queue.next_completion() {
        let mut buffer = completion.buffer.ok_or("the device kept a buffer")?;
        buffer.fill(0xff);
        let block = completion.tag;
        let found =
            queue.run(Command::read(address(block), buffer))?.ok_or("the device kept a buffer")?;
        if found.iter().any(|&byte| byte != block as u8) {
            return Err(format!("block {block} reads back wrong").into());
        }
    }
    println!("{} bytes read back the same", queue.counters().bytes_read);
    Ok(())
}
