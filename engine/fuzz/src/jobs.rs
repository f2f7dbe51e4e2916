//! An input is text that the benchmark reads. Its first byte chooses between a job's options, one
//! on each line, and the numbers of a line in which `qualify` tells what was acknowledged. No job runs.

use std::time::Instant;

use clap::Parser;

use crate::acknowledgement::Acknowledgement;
use crate::direction::Direction;
use crate::distribution::Sampler;
use crate::job::Job;
use crate::options::Options;
use crate::pace::Pace;

const DRAWS: usize = 20;
const SECTOR: usize = 512;

/// Between them, they give each parser of a value something that it takes.
pub fn seeds() -> Vec<Vec<u8>> {
    let jobs = [
        "rw=append filename=slice://log@vfio://0000:01:00.0/2 bs=256 iodepth=4k runtime=0.5m",
        "rw=append filename=model://latency=10us,bandwidth=3g,lossy write_limit=1gib polled",
        "rw=randrw filename=vfio-user://socket?nsid=1 bssplit=4k/50:64k/,8k rwmixwrite=30",
        "rw=randread filename=null:// random_distribution=zipf:1.2:0.25 bsrange=512-0x1000",
        "rw=randrw filename=a random_distribution=zoned:60/10:40/,100/30 size=50% ba=512",
        "rw=randwrite filename=a random_distribution=zoned_abs:9/1m:91/4k rate_iops=100,5",
        "rw=randread filename=a random_distribution=pareto:0.2 rate=1m rate_process=poisson",
        "rw=randread filename=a random_distribution=normal:10 startdelay=1-2s rate_min=1k",
        "rw=write:-4k filename=a engine=libaio verify_pattern=0xdead%o\"text\"-12 verify=crc32c",
    ];
    let jobs = jobs.map(|job| format!("\0{}", job.replace(' ', "\n")).into_bytes());
    jobs.into_iter().chain([b"\x017 33554432 9 1 2 3".into()]).collect()
}

/// Returns whether the input was accepted.
pub fn run(input: &[u8]) -> bool {
    let Some((kind, text)) = input.split_first() else { return false };
    if kind % 2 == 0 { job(text) } else { acknowledgement(text) }.is_some()
}

/// Whatever is drawn from a job that was accepted must lie within its bounds.
fn job(text: &[u8]) -> Option<()> {
    // In a pattern, a single quote names a file that is to be read.
    let text = str::from_utf8(text).ok().filter(|text| !text.contains('\''))?;
    let words = [String::new()].into_iter().chain(text.lines().map(|line| format!("--{line}")));
    let job = Job::from_command_line(Options::try_parse_from(words).ok()?).ok()?;

    let (mut random, size) = (fastrand::Rng::with_seed(0), job.size());
    let mut pace = Pace::new(job.rates, Instant::now(), 0.0, 0);
    for direction in Direction::TRANSFERS {
        let sizes = &job.sizes[direction as usize];
        for _ in 0..DRAWS {
            let bytes = sizes.draw(&mut random, sizes.most);
            assert!((sizes.least..=sizes.most).contains(&bytes));
            if let Some(pace) = &mut pace {
                let before = pace.due();
                pace.advance(bytes);
                assert!(pace.due() >= before);
            }
        }
        let distribution = &job.distributions[direction as usize];
        distribution.check_within(size).ok()?;
        let count = size.checked_sub(sizes.least)? / sizes.align + 1;
        let mut sampler = Sampler::new(distribution, count, sizes.align, 0, direction);
        assert!((0..DRAWS).all(|_| sampler.draw() < count));
    }
    if let Some(pattern) = &job.verify_pattern {
        pattern.fill(&mut [0; SECTOR], size);
    }
    Some(())
}

/// The line gets its checksum, and what is found in it must read back as it is written.
fn acknowledgement(numbers: &[u8]) -> Option<()> {
    let read = |text: &[u8]| Acknowledgement::read_last(text).expect("memory can be read");
    let checksum = format!(" {:08x}", crc32c::crc32c(numbers));
    let found = read(&[b"barelog-acknowledged ", numbers, checksum.as_bytes()].concat())?;
    assert_eq!(read(found.to_string().as_bytes()), Some(found));
    Some(())
}
