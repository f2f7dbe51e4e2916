//! The command, as a user runs it.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use barelog::{Options, Store};
use serde_json::Value;
use tempfile::TempDir;

const ENGINES: [&str; 2] = ["--engine barelog", "--engine file"];
/// Later options replace these.
const BRIEF: [(&str, &str); 4] =
    [("--rw", "append"), ("--bs", "256"), ("--size", "8m"), ("--runtime", "50ms")];

struct Target {
    path: PathBuf,
    _folder: TempDir,
}

impl Target {
    /// On a real file system: the temporary folder may be tmpfs.
    fn new() -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Self { path: folder.path().join("target"), _folder: folder }
    }

    fn bench(&self, options: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_barelog-bench"));
        for (name, value) in BRIEF.iter().filter(|(name, _)| !options.contains(name)) {
            command.args([name, value]);
        }
        command.arg("--filename").arg(&self.path).args(options.split_whitespace()).output().unwrap()
    }

    fn succeed(&self, options: &str) -> String {
        let output = self.bench(options);
        assert!(output.status.success(), "{options}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The one job of the JSON report.
    fn job(&self, options: &str) -> Value {
        let report = self.succeed(&format!("{options} --output-format json"));
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["jobs"].as_array().unwrap().len(), 1);
        report["jobs"][0].clone()
    }

    fn refuse(&self, options: &str, status: i32, cause: &str) {
        let before = fs::read(&self.path).ok();
        let output = self.bench(options);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{options}: {message}");
        assert!(message.contains(cause) && output.stdout.is_empty(), "{options}: {message}");
        assert!(fs::read(&self.path).ok() == before, "{options} changed the target");
    }

    fn store(&self) -> Store {
        Store::open(&self.path, Options::default().read_only(true)).unwrap()
    }

    fn make_store(&self) -> Store {
        Store::open_or_create(&self.path, Options::default().wal_size(1 << 20)).unwrap()
    }
}

fn total_ios(job: &Value) -> u64 {
    job["write"]["total_ios"].as_u64().unwrap()
}

#[test]
fn the_store_holds_exactly_the_records_that_were_counted() {
    for (options, partitions, bs) in [
        ("", 1, 256),
        ("--numjobs 3 --iodepth 16 --partitions 7", 7, 256),
        ("--numjobs 4 --partitions 2 --batch 10 --bs 1k --io sync", 2, 1024),
        ("--iodepth 4 --bs 128k", 1, 128 << 10),
    ] {
        let target = Target::new();
        let job = target.job(options);
        assert_eq!(job["write"]["io_bytes"], total_ios(&job) * bs, "{options}");

        let store = target.store();
        let found = store.info().unwrap().partitions;
        assert_eq!(found.len(), partitions, "{options}");
        assert_eq!(found.iter().map(|one| one.next_offset).sum::<u64>(), total_ios(&job));
        for one in found {
            let records = store.partition(&one.name).unwrap().read(..);
            let lengths: Vec<_> = records.map(|record| record.unwrap().len() as u64).collect();
            assert!(!lengths.is_empty(), "{options}");
            assert_eq!(lengths, vec![bs; (one.next_offset - one.first_offset) as usize]);
        }
    }
}

#[test]
fn old_records_are_trimmed_to_stay_within_the_working_set() {
    for options in ["--bs 256k --numjobs 4", "--bs 4k --partitions 8", "--batch 512"] {
        let target = Target::new();
        // However slow the disk is, some run is long enough to go round three times.
        let went_round = (0..10).any(|doublings| {
            let options = format!("{options} --iodepth 32 --runtime {}ms", 200 << doublings);
            target.job(&options)["write"]["io_bytes"].as_u64().unwrap() > 3 * (8 << 20)
        });
        assert!(went_round, "{options}");
        assert_eq!(fs::metadata(&target.path).unwrap().len(), 8 << 20);
        assert!(target.store().info().unwrap().partitions.iter().all(|one| one.first_offset > 0));
    }
}

#[test]
fn the_working_set_is_written_through_with_bytes_that_do_not_repeat() {
    for engine in ENGINES {
        let target = Target::new();
        target.succeed(&format!("{engine} --runtime 1us"));
        let bytes = fs::read(&target.path).unwrap();
        assert_eq!(bytes.len(), 8 << 20);
        // A store has a WAL of 2 MiB and a reserve, either of which may be zeros, and lie anywhere.
        let blocks: HashSet<_> = bytes.chunks(4096).collect();
        assert!(blocks.len() > 1280, "{engine}: {} of 2048 blocks differ", blocks.len());
    }
}

#[test]
fn records_differ_and_use_every_byte_value() {
    let target = Target::new();
    target.succeed("--bs 16k --batch 8 --iodepth 4");
    let records = target.store().partition("barelog-bench-0").unwrap().read(..);
    let records: Vec<_> = records.map(|record| record.unwrap().to_vec()).collect();
    assert_eq!(records.iter().collect::<HashSet<_>>().len(), records.len().max(8));
    assert!(records.iter().all(|record| record.iter().collect::<HashSet<_>>().len() == 256));
}

#[test]
fn the_file_engine_goes_round_within_its_file() {
    let target = Target::new();
    let job = target.job("--engine file --bs 64k --numjobs 4 --iodepth 4 --batch 3 --runtime 0.3");
    assert!(total_ios(&job) >= 12 && total_ios(&job).is_multiple_of(3));
    assert_eq!(fs::metadata(&target.path).unwrap().len(), 8 << 20);
}

#[test]
fn the_file_engine_frames_each_record_with_its_length_and_checksum() {
    let target = Target::new();
    let job = target.job("--engine file --numjobs 3 --batch 2 --rate_iops 1000");
    let file = fs::read(&target.path).unwrap();
    for frame in file[4096..].chunks(8 + 256).take(total_ios(&job) as usize) {
        let header = [256, crc32c::crc32c(&frame[8..])].map(u32::to_le_bytes);
        assert_eq!(&frame[..8], header.as_flattened());
    }
}

#[test]
fn a_write_limit_ends_a_job_before_its_runtime() {
    let job = Target::new().job("--engine file --bs 64k --runtime 1h --write_limit 1m");
    assert!(total_ios(&job) >= 16);
}

#[test]
fn reports_have_the_shape_of_fios() {
    for engine in ENGINES {
        let target = Target::new();
        let job = target.job(engine);
        let (write, latency) = (&job["write"], &job["write"]["clat_ns"]);
        assert_eq!(job["jobname"], "append");
        assert_eq!(latency["N"], write["total_ios"]);
        let rate = write["iops"].as_f64().unwrap() * 256.0;
        assert!((rate - write["bw_bytes"].as_f64().unwrap()).abs() <= 1.0);
        let keys = ["1.000000", "50.000000", "99.000000", "99.900000", "99.990000"];
        assert!(keys.map(|key| latency["percentile"][key].as_u64().unwrap()).is_sorted());
        assert!(job["usr_cpu"].is_number() && job["sys_cpu"].is_number());

        let text = target.succeed(engine);
        assert!(text.contains("write: IOPS=") && text.contains("99.90th=["), "{text}");
        assert_eq!(text.contains("per user byte"), engine.ends_with("barelog"), "{text}");
    }
}

#[test]
fn an_earlier_runs_data_is_overwritten_whichever_engine_wrote_it() {
    let target = Target::new();
    for engine in ["barelog", "file", "file", "barelog"] {
        target.succeed(&format!("--engine {engine} --partitions 3"));
    }
    let job = target.job("");
    let found = target.store().info().unwrap().partitions;
    assert_eq!(found.iter().map(|one| one.next_offset).collect::<Vec<_>>(), [total_ios(&job)]);
}

#[test]
fn a_users_file_or_store_is_untouched_unless_forced() {
    let add_orders = |target: &Target| {
        let orders = target.make_store().partition("orders").unwrap();
        orders.writer().append(b"one espresso").unwrap().wait().unwrap();
    };
    let fillings: [&dyn Fn(&Target); 5] = [
        &|target| fs::write(&target.path, "notes").unwrap(),
        &|target| fs::write(&target.path, vec![7; 3 << 20]).unwrap(),
        &|target| target.make_store().close().unwrap(),
        &add_orders,
        &|target| {
            target.succeed("");
            add_orders(target);
        },
    ];
    for (fill, engine) in fillings.iter().flat_map(|fill| ENGINES.map(|engine| (fill, engine))) {
        let target = Target::new();
        fill(&target);
        target.refuse(engine, 1, "--force");
        target.succeed(&format!("{engine} --force"));
    }
}

#[test]
fn a_store_that_is_open_is_untouched_even_if_forced() {
    let target = Target::new();
    target.make_store().close().unwrap();
    let _open = Store::open(&target.path, Options::default()).unwrap();
    for engine in ENGINES {
        target.refuse(&format!("{engine} --force"), 1, "locked");
    }
}

#[test]
fn wrong_usage_names_its_cause_and_makes_no_file() {
    let target = Target::new();
    for (options, cause) in [
        ("--rw sideways", "--rw"),
        ("--engine steam", "--engine"),
        ("--bs 0", "--bs"),
        ("--bs 4x", "--bs"),
        ("--bs 1m --batch 65", "limit of 64m"),
        ("--numjobs 0", "--numjobs"),
        ("--iodepth 0", "--iodepth"),
        ("--batch 0", "--batch"),
        ("--partitions 0", "--partitions"),
        ("--runtime 0", "--runtime"),
        ("--size 1m", "at least 4m"),
        ("--bs 4m", "--size"),
        ("--engine file --io uring", "--io"),
        ("--engine file --bs 4k --iodepth 4096", "--size"),
    ] {
        target.refuse(options, 2, cause);
    }
}

#[test]
fn a_store_on_the_null_device_goes_round_for_ever() {
    for options in ["--polled --iodepth 4096", "--polled --partitions 64 --bs 4k", "--bs 256k"] {
        let went_round = (0..8).any(|doublings| {
            let output = Command::new(env!("CARGO_BIN_EXE_barelog-bench"))
                .args("--filename null:// --rw append --size 128m --output-format json".split(' '))
                .args(format!("{options} --runtime {}ms", 400 << doublings).split(' '))
                .output()
                .unwrap();
            assert!(output.status.success(), "{options}: {output:?}");
            let job = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["jobs"][0];
            job["write"]["io_bytes"].as_u64().unwrap() > 3 * (128 << 20)
        });
        assert!(went_round, "{options}");
    }
}

fn on_a_model(settings: &str, options: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_barelog-bench"))
        .args(["--filename", &format!("model://{settings}")])
        .args(format!("--size 8m --runtime 50ms --output-format json {options}").split(' '))
        .output()
        .unwrap()
}

#[test]
fn writes_to_the_modelled_drive_come_no_faster_than_its_latency_allows() {
    for (settings, options) in [
        ("latency=500us", "--rw append --bs 256"),
        ("latency=500us,bandwidth=1g,lossy", "--rw append --bs 256 --polled"),
        ("latency=500us", "--engine block --rw randwrite --verify crc32c"),
    ] {
        let output = on_a_model(settings, options);
        assert!(output.status.success(), "{options}: {output:?}");
        let job = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["jobs"][0];
        let milliseconds = job["write"]["runtime"].as_u64().unwrap() + 1;
        assert!((1..=2 * milliseconds).contains(&total_ios(job)), "{options}: {job}");
    }
}

#[test]
fn what_the_modelled_drive_cannot_do_is_wrong_usage() {
    for (settings, options, cause) in [
        ("speed=9", "--rw append", "latency=TIME"),
        ("", "--rw read", "reopened"),
        ("", "--rw append --verify crc32c", "--verify"),
    ] {
        let output = on_a_model(settings, options);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
