//! Each option makes a job do the same work under fio and under the benchmark.
//!
//! Both programs repeat their random numbers in every run, so the shares compared here are fixed.
//! A time is only ever held against the earliest that a rate allows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::folder::{BENCH, Folder, counts, jobs_of, number};

const PROGRAMS: [&str; 2] = ["fio", BENCH];
const KIB: u64 = 1 << 10;

/// A line of a log with offsets.
#[derive(Clone, Copy, Debug)]
struct Line {
    milliseconds: u64,
    value: u64,
    direction: u64,
    size: u64,
    offset: u64,
}

struct Run {
    folder: Folder,
    jobs: Vec<Value>,
}

impl Run {
    fn of(program: &str, text: &str) -> Self {
        let folder = Folder::new();
        let output = folder.command(program, text, "--output-format=json").output();
        Self { jobs: jobs_of(&output.expect("this test needs fio")), folder }
    }

    fn columns(&self, log: &str) -> Vec<Vec<u64>> {
        let text = fs::read_to_string(self.folder.path().join(log)).unwrap();
        let numbers = |line: &str| line.split(", ").map(|it| it.parse().unwrap()).collect();
        text.lines().map(numbers).collect()
    }

    fn log(&self, name: &str) -> Vec<Line> {
        let line = |columns: Vec<u64>| match columns[..] {
            [milliseconds, value, direction, size, offset, 0] => {
                Line { milliseconds, value, direction, size, offset }
            }
            _ => panic!("{name}: {columns:?}"),
        };
        self.columns(name).into_iter().map(line).collect()
    }

    fn files(&self) -> BTreeSet<String> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }
}

/// A job of these options, which have spaces between them.
fn job(options: &str) -> String {
    format!("[job]\n{}\n", options.split_whitespace().collect::<Vec<_>>().join("\n"))
}

/// fio's run, and ours.
fn both(options: &str) -> [Run; 2] {
    // fio's own offload threads can deadlock.
    let inline = options.replace("io_submit_mode=offload", "");
    [Run::of("fio", &job(&inline)), Run::of(BENCH, &job(options))]
}

/// The I/Os of each, in the order of their completion. Unless the options say otherwise, they go
/// to no device.
fn ios(options: &str) -> [Vec<Line>; 2] {
    let runs = both(&format!("ioengine=null write_lat_log=l log_offset=1 {options}"));
    runs.map(|run| {
        let lines = run.log("l_clat.1.log");
        let reported = |name| number(&run.jobs[0], &format!("/{name}/io_bytes")) as u64;
        assert_eq!(bytes(&lines), reported("read") + reported("write"), "{options}");
        lines
    })
}

fn bytes(lines: &[Line]) -> u64 {
    lines.iter().map(|line| line.size).sum()
}

fn places(lines: &[Line]) -> Vec<(u64, u64, u64)> {
    lines.iter().map(|line| (line.direction, line.offset, line.size)).collect()
}

/// The share of the I/Os that have each key.
fn shares<K: Ord>(lines: &[Line], key: impl Fn(&Line) -> K) -> BTreeMap<K, f64> {
    let mut shares = BTreeMap::new();
    lines.iter().for_each(|line| *shares.entry(key(line)).or_default() += 1.0 / lines.len() as f64);
    shares
}

#[track_caller]
fn assert_alike<K: Ord + std::fmt::Debug>(options: &str, [fio, ours]: [BTreeMap<K, f64>; 2]) {
    let near = fio.values().zip(ours.values()).all(|(one, other)| (one - other).abs() < 0.025);
    assert!(fio.keys().eq(ours.keys()) && near, "{options}\n fio: {fio:.3?}\nours: {ours:.3?}");
}

#[test]
#[ignore = "needs fio"]
fn block_sizes_come_in_the_same_shares() {
    for sizes in [
        "bs=8k,16k",
        "bs=,16k",
        "bsrange=4k-16k",
        "bsrange=20k:8k",
        "blocksize_range=4k-8k,16k-48k",
        "bssplit=4k/10:64k/50:32k/40",
        "bssplit=8k/50:4k/:32k/",
        "bssplit=4k/20:16k/30",
        "bssplit=8k/50:20k/50",
        "bssplit=4k/50:8k/50,4k/90:16k/10 bs=64k",
    ] {
        let options = format!("rw=randrw rwmixread=60 norandommap size=1g number_ios=8000 {sizes}");
        let runs = ios(&options);
        assert_alike(&options, runs.map(|run| shares(&run, |it| (it.direction, it.size))));
    }
}

#[test]
#[ignore = "needs fio"]
fn a_pass_of_many_sizes_takes_each_byte_once_and_reads_back_what_it_wrote() {
    for load in ["rw=write bsrange=512-8k", "rw=randwrite bssplit=1k/50:4k/30:16k/20"] {
        let options = format!("ioengine=psync filename=f offset=64k size=2m verify=crc32c {load}");
        let runs = ios(&options);
        for run in &runs {
            let [mut reads, mut writes] = [0, 1].map(|direction| {
                let lines = run.iter().filter(|line| line.direction == direction);
                lines.map(|line| (line.offset, line.size)).collect::<Vec<_>>()
            });
            assert_eq!(writes.is_sorted(), load.starts_with("rw=write"), "{options}");
            reads.sort_unstable();
            writes.sort_unstable();
            let next = |end, &(offset, size): &(u64, u64)| (offset == end).then_some(end + size);
            assert_eq!(writes.iter().try_fold(64 * KIB, next), Some(2112 * KIB), "{options}");
            assert_eq!(reads, writes, "{options}");
        }
        let ratio = runs[0].len() as f64 / runs[1].len() as f64;
        assert!((0.8..1.25).contains(&ratio), "{options}: {ratio}");
    }
}

#[test]
#[ignore = "needs fio"]
fn random_offsets_have_the_same_alignment() {
    for align in
        ["bs=16k blockalign=4k", "bsrange=4k-16k ba=32k", "bssplit=8k/50:16k/50 norandommap"]
    {
        let options = format!("rw=randread size=1m io_size=80m {align}");
        let runs = ios(&options);
        assert!(runs.iter().flatten().all(|line| line.offset + line.size <= 1024 * KIB));
        assert_alike(&options, runs.map(|run| shares(&run, |line| line.offset % (32 * KIB))));
    }
}

#[test]
#[ignore = "needs fio"]
fn without_the_random_map_a_pass_misses_the_same_share_of_blocks() {
    for (map, expected) in [("", 1.0), ("norandommap", 1.0 - (-1_f64).exp())] {
        for run in ios(&format!("rw=randread size=32m {map}")) {
            let taken = shares(&run, |line| line.offset).len() as f64 / 8192.0;
            assert!(run.len() == 8192 && (taken - expected).abs() < 0.02, "{map}: {taken}");
        }
    }
}

#[test]
#[ignore = "needs fio"]
fn the_hottest_blocks_take_the_same_shares_and_are_as_scattered() {
    for kind in ["zipf:1.2", "zipf:0.5", "pareto:0.2", "pareto:0.9", "normal:0", "normal:40"] {
        let options = format!("rw=randread size=4m io_size=80m random_distribution={kind}");
        let figures = ios(&options).map(|run| {
            let mut blocks = Vec::from_iter(shares(&run, |line| line.offset));
            blocks.sort_by(|one, other| other.1.total_cmp(&one.1));
            let quarters = blocks[..50].iter().map(|(offset, _)| offset >> 20);
            assert_eq!(quarters.collect::<BTreeSet<_>>().len(), 4, "{options}");
            let of_hottest = |count| (count, blocks.iter().take(count).map(|it| it.1).sum());
            BTreeMap::from([1, 2, 10, 100, 300, 600].map(of_hottest))
        });
        assert_alike(&options, figures);
    }
}

#[test]
#[ignore = "needs fio"]
fn the_centre_of_a_distribution_is_the_same_block() {
    for kind in ["zipf:1.2:0.25", "pareto:0.1:0.75"] {
        let [fio, ours] =
            ios(&format!("rw=randread size=4m random_distribution={kind}")).map(|run| {
                shares(&run, |it| it.offset)
                    .into_iter()
                    .max_by(|a, b| a.1.total_cmp(&b.1))
                    .unwrap()
                    .0
            });
        assert_eq!(ours, fio, "{kind}");
    }
}

#[test]
#[ignore = "needs fio"]
fn zones_get_the_same_shares() {
    for zones in [
        "zoned:60/10:30/20:8/30:2/40",
        "zoned:50/10:30/10:20/",
        "zoned:40/10:60/20",
        "zoned_abs:70/4m:30/12m",
    ] {
        let options = format!("rw=randrw size=40m random_distribution={zones}");
        let tenth = |line: &Line| (line.direction, line.offset / (4096 * KIB));
        assert_alike(&options, ios(&options).map(|run| shares(&run, tenth)));
    }
}

#[test]
#[ignore = "needs fio"]
fn sequential_blocks_skip_wrap_and_end_at_the_same_places() {
    for options in [
        "rw=write:4k",
        "rw=read:12k loops=1 io_size=40k",
        "rw=read:-8k",
        "io_size=150k",
        "io_limit=24k loops=1",
        "number_ios=5",
        "number_ios=500",
    ] {
        let [fio, ours] = ios(&format!("ioengine=psync filename=f size=64k {options}"));
        assert_eq!(places(&ours), places(&fio), "{options}");
    }
}

#[test]
#[ignore = "needs fio"]
fn a_pattern_leaves_the_same_bytes() {
    for pattern in [
        "verify_pattern=0xaa555aa5 verify_interval=512",
        "verify_pattern=0xabcde",
        "verify_pattern=%o rw=randwrite",
        "verify_pattern=0xff%o\"abcd\"-12 offset=16k",
        "verify_pattern=66051",
        "verify_pattern=10x0a0x0b0",
        "verify_pattern='jobs.fio'",
        "verify_pattern=0x0102 bsrange=512-16k rw=randwrite",
    ] {
        let [fio, ours] =
            both(&format!("filename=f rw=write bs=8k size=128k verify=pattern {pattern}"));
        let read = |run: &Run| fs::read(run.folder.path().join("f")).unwrap();
        assert!(read(&ours) == read(&fio), "{pattern}");
        for run in [fio, ours] {
            assert_eq!(number(&run.jobs[0], "/read/io_bytes"), 131_072.0, "{pattern}");
        }
    }
}

#[test]
#[ignore = "needs fio"]
fn without_verify_a_pattern_lies_between_each_programs_own_checksums() {
    let runs = both("filename=f rw=write size=16k verify_interval=512 verify_pattern=0x010203");
    let [fio, ours] = runs.map(|run| fs::read(run.folder.path().join("f")).unwrap());
    assert!(fio[..3] != [1, 2, 3] && ours[..3] != [1, 2, 3] && ours.len() == fio.len());
    for (fio, ours) in fio.chunks(512).zip(ours.chunks(512)) {
        assert_eq!(ours[64..508], fio[64..508]);
    }
}

#[test]
#[ignore = "needs fio"]
fn a_job_that_reads_another_pattern_than_was_written_fails() {
    for (program, verify) in PROGRAMS.into_iter().flat_map(|it| [(it, "pattern"), (it, "meta")]) {
        for (read, passes) in [("0xaa55", true), ("0xaa56", false)] {
            let text = format!(
                "[global]\nfilename=f\nsize=64k\nverify={verify}\nverify_interval=512\n\
                 [write]\nrw=write\nverify_pattern=0xaa55\ndo_verify=0\n\
                 [read]\nstonewall\ncreate_serialize=0\nverify_pattern={read}"
            );
            let folder = Folder::new();
            let output = folder.command(program, &text, "").output().unwrap();
            assert_eq!(output.status.success(), passes, "{program} {text}: {output:?}");
        }
    }
}

#[test]
#[ignore = "needs fio, and root for a tmpfs"]
fn fill_device_writes_until_the_file_system_is_full() {
    for (size, expected) in [("", 3 << 20), ("size=1m", 1 << 20), ("size=5m", 3 << 20)] {
        for program in PROGRAMS {
            let (folder, text) =
                (Folder::new(), format!("filename=small/f rw=write bs=64k fill_device=1 {size}"));
            fs::write(folder.path().join("jobs.fio"), job(&text)).unwrap();
            // The mount ends with the shell's own namespace.
            let script = "mkdir small; mount -t tmpfs -o size=3m none small
                          \"$0\" jobs.fio --output-format=json; stat -c %s small/f >size";
            let mut shell = Command::new("unshare");
            shell.args(["--mount", "sh", "-ec", script, program]).current_dir(folder.path());
            let written = number(&jobs_of(&shell.output().unwrap())[0], "/write/io_bytes");
            let length = fs::read_to_string(folder.path().join("size")).unwrap();
            assert_eq!(
                (written as u64, length.trim().parse()),
                (expected, Ok(expected)),
                "{program}"
            );
        }
    }
}

#[test]
#[ignore = "needs fio and fincore"]
fn buffered_is_the_opposite_of_direct_and_the_later_of_them_holds() {
    for (options, is_direct) in
        [("buffered=0", true), ("buffered=1 direct=1", true), ("direct=1 buffered=1", false)]
    {
        let text = job(&format!("filename=f rw=write size=64k {options}"));
        let [fio, ours] = PROGRAMS.map(|program| Run::of(program, &text));
        assert_eq!(counts(&ours.jobs), counts(&fio.jobs));
        let mut fincore = Command::new("fincore");
        let pages = fincore.args(["-rno", "PAGES"]).arg(fio.folder.path().join("f")).output();
        assert_eq!(pages.unwrap().stdout == b"0\n", is_direct, "{options}");
        // The block layer cannot use the page cache, and says so to a job that would.
        assert_eq!(Folder::new().run(&text, "").stderr.is_empty(), is_direct, "{options}");
    }
}

/// When our I/O was due, in milliseconds: its latency counts from then.
fn intended_start(line: &Line) -> f64 {
    line.milliseconds as f64 + 0.5 - line.value as f64 / 1e6
}

#[test]
#[ignore = "needs fio"]
fn a_rate_lets_no_block_go_before_its_bytes_are_due() {
    for (options, rates) in [
        ("rate=1m", [1024, 0]),
        ("rate=1m bsrange=4k-16k io_submit_mode=offload", [1024, 0]),
        ("rate_iops=200 bsrange=4k-16k", [800, 0]),
        ("rate=,800k rw=write", [0, 800]),
        ("rate=1m,256k rw=randrw", [1024, 256]),
    ] {
        let [fio, ours] = ios(&format!("size=256k {options}"));
        for (run, is_ours) in [(fio, false), (ours, true)] {
            assert_eq!(bytes(&run), 256 * KIB, "{options}");
            let mut before = [0; 2];
            for line in run {
                let direction = line.direction as usize;
                let due = 1e3 * before[direction] as f64 / (rates[direction] * KIB) as f64;
                assert!(line.milliseconds as f64 > due - 2.0, "{options}: {line:?}");
                assert!(
                    !is_ours || (intended_start(&line) - due).abs() < 0.6,
                    "{options}: {line:?}"
                );
                before[direction] += line.size;
            }
        }
    }
}

#[test]
#[ignore = "needs fio"]
fn a_poisson_process_plans_the_same_gaps() {
    let text = job("ioengine=null size=8m rate_iops=4000 rate_process=poisson write_iops_log=l");
    // fio tells the rate that each gap stands for. Its logs would show the machine's delays too.
    let folder = Folder::new();
    let debug = folder.command("fio", &text, "--debug=rate").output().unwrap().stdout;
    let debug = String::from_utf8(debug).unwrap();
    let rates = debug.lines().filter_map(|line| line.split_once("iops=")?.1.split_once(','));
    let fio = rates.map(|(rate, _)| 1e3 / rate.parse::<f64>().unwrap()).scan(0.0, |time, gap| {
        *time += gap;
        Some(*time)
    });
    let ours = Run::of(BENCH, &(text + "write_lat_log=l\nlog_offset=1")).log("l_clat.1.log");
    for times in [fio.collect::<Vec<_>>(), ours.iter().map(intended_start).collect()] {
        // The counts of a Poisson process in equal intervals have a variance that equals their mean.
        let count = |at| times.iter().filter(|&&time| (time / 5.0) as u64 == at).count() as f64;
        let counts: Vec<_> = (0..90).map(count).collect();
        let mean = counts.iter().sum::<f64>() / 90.0;
        let variance = counts.iter().map(|count| (count - mean).powi(2)).sum::<f64>() / 90.0;
        assert!((18.5..21.5).contains(&mean) && (10.0..32.0).contains(&variance), "{counts:?}");
    }
}

#[test]
#[ignore = "needs fio"]
fn a_job_fails_only_if_it_falls_short_of_its_least_rate() {
    for (rates, passes) in [("rate_min=2000m", false), ("rate=50k ratemin=1", true)] {
        // A job that is to fail runs until it does.
        let runtime = if passes { 4 } else { 300 };
        let text = job(&format!("size=1m direct=1 bs=512 time_based runtime={runtime} {rates}"));
        let folders = [Folder::new(), Folder::new()];
        std::thread::scope(|scope| {
            for (program, folder) in PROGRAMS.iter().zip(&folders) {
                let mut command = folder.command(program, &text, "");
                scope.spawn(move || {
                    let output = command.output().unwrap();
                    let says = String::from_utf8_lossy(&output.stderr).contains("rate_min=");
                    assert_eq!((output.status.success(), says), (passes, !passes), "{output:?}");
                });
            }
        });
    }
}

#[test]
#[ignore = "needs fio"]
fn a_delayed_job_starts_no_sooner_and_its_runtime_counts_from_its_start() {
    for (program, delay) in PROGRAMS.into_iter().flat_map(|it| [(it, "700ms"), (it, "700ms-1")]) {
        let (began, text) = (Instant::now(), "ioengine=null size=4k gtod_reduce=1");
        let run =
            Run::of(program, &job(&format!("{text} time_based runtime=300ms startdelay={delay}")));
        assert!(began.elapsed() >= Duration::from_millis(990), "{program} {delay}");
        assert!(number(&run.jobs[0], "/read/total_ios") >= 1.0);
    }
}

#[test]
#[ignore = "needs fio"]
fn the_logs_have_the_same_names_columns_and_lines() {
    let text = "[global]\nfilename=f\nsize=64k\nwrite_iops_log\n[a]\nrw=write\nnumjobs=2\n\
                [b]\nstonewall\nbs=8k\nwrite_bw_log=x\nwrite_lat_log=y\nlog_offset=1";
    let [fio, ours] = PROGRAMS.map(|program| Run::of(program, text));
    assert_eq!(ours.files(), fio.files());
    for name in fio.files().iter().filter(|name| name.ends_with(".log")) {
        // The time differs, and so does a value that is measured.
        let skipped = if name.contains("iops") { 1 } else { 2 };
        let fixed =
            |run: &Run| Vec::from_iter(run.columns(name).iter().map(|it| it[skipped..].to_vec()));
        assert_eq!(fixed(&ours), fixed(&fio), "{name}");
    }
    for run in [fio, ours] {
        let latencies = run.log("y_clat.3.log");
        for (bandwidth, latency) in run.log("x_bw.3.log").iter().zip(&latencies) {
            // In these lines fio's unit is 1,000 bytes, although its manual says KiB.
            let expected = 8e9 / latency.value as f64;
            assert!((bandwidth.value as f64 - expected).abs() <= 1.0 + 0.025 * expected);
        }
        let longest = latencies.iter().map(|line| line.value).max().unwrap() as f64;
        assert!((longest / number(&run.jobs[2], "/read/clat_ns/max") - 1.0).abs() < 0.01);
    }
}

#[test]
#[ignore = "needs fio"]
fn an_averaged_log_has_a_line_for_each_window_in_the_same_units() {
    let logs = "write_bw_log=l write_iops_log=l write_lat_log=l log_offset=1 log_avg_msec=200";
    for run in both(&format!("ioengine=null bs=8k size=8m rate_iops=1000 {logs}")) {
        let elapsed = number(&run.jobs[0], "/read/runtime") as usize;
        let logs = ["l_bw.1.log", "l_iops.1.log", "l_clat.1.log"].map(|name| run.log(name));
        for log in &logs {
            assert!((1..=elapsed / 190 + 2).contains(&log.len()), "{log:?}");
            assert!(places(log).iter().all(|place| *place == (0, 0, 0)), "{log:?}");
        }
        // fio samples from another thread, so a delay of that thread can spoil a window.
        let [bandwidth, iops, _] = &logs;
        let agree = |(bytes, ios): (&Line, &Line)| (bytes.value / 8).abs_diff(ios.value) <= 10;
        assert!(bandwidth.iter().zip(iops).any(agree), "{bandwidth:?} {iops:?}");
    }
}

#[test]
#[ignore = "needs fio"]
fn the_report_has_every_field_of_fios_for_each_direction() {
    fn fields(value: &Value, path: &str) -> Vec<String> {
        let Some(object) = value.as_object() else { return vec![path.into()] };
        object.iter().flat_map(|(name, value)| fields(value, &format!("{path}/{name}"))).collect()
    }
    let [fio, ours] = both("ioengine=null bs=8k size=12m rate_iops=1000");
    for name in ["read", "write", "trim"] {
        for field in fields(&fio.jobs[0][name], &format!("/{name}")) {
            let [theirs, ours] = [&fio, &ours].map(|run| number(&run.jobs[0], &field));
            let is_idle = name != "read" || field.contains("slat");
            assert!(!is_idle || ours == theirs, "{field}: {ours}");
        }
    }
    // However busy the machine is, some run is long enough for a sample.
    let longer = (1..5).map(|n| {
        Run::of(BENCH, &job(&format!("ioengine=null bs=8k size={}m rate_iops=1000", 12 << n)))
    });
    let mut runs = [ours].into_iter().chain(longer);
    let sampled = runs.find(|run| number(&run.jobs[0], "/read/bw_samples") > 0.0).unwrap();
    let of = |name| number(&sampled.jobs[0], &format!("/read/{name}"));
    assert!((of("bw_mean") / of("iops_mean") - 8.0).abs() < 0.01 && of("bw_agg") == 100.0);
    assert!((of("iops_min")..=of("iops_max")).contains(&of("iops_mean")));

    let output = Folder::new().run(job("ioengine=null size=4k"), "--output-format=json");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["fio version"].as_str().unwrap().starts_with("fio-3."));
}
