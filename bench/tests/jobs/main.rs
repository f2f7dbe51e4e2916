//! Job files, as a user of fio runs them.

mod folder;
mod like_fio;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use barelog::{Options, Store};

use crate::folder::{BENCH, Folder, counts, jobs_of, number};

#[test]
#[ignore = "needs fio"]
fn a_file_gives_the_jobs_groups_and_counts_that_fio_gives() {
    let files = [
        "[defaults]\nsize=64k\n[own-files]\nsize=32K\nnumjobs=2\nreadwrite=write\nblocksize=0x2000",
        "[global]\nfilename=f\nsize=256kb\ndirect=1\ngroup_reporting\n[a]\nrw=write\nfsync=8\n\
         [global]\nbs=8k\n[b]\nwait_for_previous\nrw=randread\nioengine=libaio\niodepth=4\nloops=3\n\
         [c]\nnumjobs=2\n[d]\nnew_group\nname=renamed\nrw=randrw\nrwmixwrite=100\nsync=dsync",
        "[global]\nfilename=f\nstonewall\n[write]\nrw=randwrite\nsize=1m\nbs=16k\nverify=md5\n\
         [whole]\n[rest]\noffset=256k\n[share]\nsize=25%\noffset=50%",
    ];
    for text in files {
        let fio = Folder::new();
        let theirs = fio.command("fio", text, "--output-format=json").output();
        let theirs = jobs_of(&theirs.expect("this test needs fio"));
        assert_eq!(counts(&Folder::new().jobs(text, "")), counts(&theirs), "{text}");
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let plain = "[global]\nfilename=f\nsize=64k\n[first]\nrw=write\nbs=8k\n";
    let loose = "; notes\n\n  [global]  \n\tfilename = f # target\n size =64 K\n[first] ; job\nrw= write\nbs=8k";
    let wide = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = counts(&Folder::new().jobs(plain, ""));
    assert!(expected[0].contains("write/total_ios=8 "), "{expected:?}");
    for text in
        [format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(), loose.into(), wide]
    {
        assert_eq!(counts(&Folder::new().jobs(&text, "")), expected, "{}", text.escape_ascii());
    }
}

#[test]
fn what_cannot_be_run_is_refused_with_its_line_before_any_job_starts() {
    for (rest, line, cause) in [
        ("thinktime=5", 6, "not supported"),
        ("force", 6, "not supported"),
        ("help", 6, "not supported"),
        ("\x1b[2J=1", 6, "not supported"),
        ("rw=trim", 6, "randread"),
        ("bs=4k,8k,4k,4k", 6, "three values"),
        ("bs=4.5k", 6, "whole number"),
        ("bsrange=0-4k", 6, "at least 1"),
        ("bsrange=4k-5000", 5, "multiple of 512"),
        ("bssplit=4k/70:8k/40", 6, "110"),
        ("bssplit=4k/half", 6, "percentage"),
        ("rw=randread:8", 6, "sequential"),
        ("random_distribution=zipf:1,2", 6, "zipf:1.2"),
        ("random_distribution=zipf:nan", 6, "zipf:1.2"),
        ("random_distribution=pareto:1", 6, "between 0 and 1"),
        ("random_distribution=zipf:1.2:2", 6, "centre"),
        ("random_distribution=zoned:50/10:40/", 6, "add up to 100"),
        ("random_distribution=zoned_abs:100/2m\nsize=1m", 5, "past the working set"),
        ("rate=1m\nrate_iops=10", 5, "leave one out"),
        ("rate=1m\nrate_min=2m", 5, "lower it"),
        ("verify=pattern", 5, "--verify_pattern"),
        ("verify_pattern=deadbeef", 6, "0xdeadbeef"),
        ("verify_pattern=0x", 6, "0xdeadbeef"),
        ("verify_pattern=4294967296", 6, "hexadecimal"),
        ("verify_pattern='/dev/zero'1", 6, "512 bytes"),
        ("verify_pattern=%o\nbsrange=4k-8k", 5, "several sizes"),
        ("rw=append\nbsrange=1k-2k", 5, "--engine block"),
        ("rw=append\nfill_device", 5, "--engine block"),
        ("rw=append\nnumber_ios=5", 5, "--write_limit"),
        ("iodepth", 6, "needs a value"),
        ("ioengine=rbd", 6, "io_uring"),
        ("size=${NOT_SET_AT_ALL}", 6, "NOT_SET_AT_ALL"),
        ("[broken", 6, "[global]"),
        ("time_based", 5, "runtime"),
        ("bs=4KiB", 5, "4000"),
        ("filename=good.0.0\nrw=append\nsize=8m", 5, "filename of its own"),
    ] {
        let folder = Folder::new();
        let output = folder.run(format!("[good]\r\nsize=64k\r\n\r\n; next\r\n[bad]\r\n{rest}"), "");
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{rest}: {message}");
        assert!(message.contains(&format!("line {line}:")) && message.contains(cause), "{message}");
        assert!(!message.contains('\x1b'));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "{rest}");
    }
}

#[test]
fn a_file_that_expands_to_much_is_refused_in_little_memory() {
    let folder = Folder::new();
    let (last, long) = ("[last]\ntime_based\n", format!("description={}\n", "x".repeat(500_000)));
    for (text, cause) in [
        (format!("[global]\nnumjobs=4096\n{}", "[job]\n".repeat(2000)), "line 67: job"),
        (
            format!("[global]\n{}{}{last}", "bs=4k\n".repeat(1000), "[j]\n".repeat(2000)),
            "needs a --runtime",
        ),
        (format!("[job]\nnumjobs=4096\n{long}"), "256 MiB"),
        (format!("[global]\n{long}{}", "[j]\n[global]\nbs=4k\n".repeat(20_000)), "256 MiB"),
        // Release 0.1 ran so many, so the file must be read to its end.
        (format!("[global]\nfilename=one\n{}{last}", "[j]\n".repeat(17_000)), "line 17003: job"),
        (format!("[job]\ndescription={}\n{last}", "${E}".repeat(200_000)), "needs a --runtime"),
    ] {
        fs::write(folder.path().join("jobs.fio"), text).unwrap();
        let mut limited = Command::new("prlimit");
        limited.args(["--data=268435456", BENCH, "jobs.fio"]).current_dir(folder.path());
        let output = limited.env("E", "").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message:.500}");
    }
}

#[test]
fn a_block_job_stays_within_its_offset_and_size_and_may_run_again() {
    let (folder, text) = (Folder::new(), "[part]\nfilename=f\nrw=randwrite\noffset=64k\nsize=128k");
    folder.jobs(text, "");
    folder.jobs(text, "");
    fs::write(folder.path().join("f"), vec![7; 256 << 10]).unwrap();
    assert_eq!(folder.run(text, "").status.code(), Some(1));
    folder.jobs(text, "--force");
    let bytes = fs::read(folder.path().join("f")).unwrap();
    let written: Vec<_> = bytes.chunks(4096).map(|block| block != [7; 4096]).collect();
    assert_eq!(written, (0..64).map(|block| (16..48).contains(&block)).collect::<Vec<_>>());
}

#[test]
fn verify_finds_a_sector_that_changes_under_it() {
    for verify in
        ["verify=crc32c", "verify=pattern\nverify_pattern=0x1234", "verify=meta\nverify_pattern=%o"]
    {
        let folder = Folder::new();
        let text = format!(
            "[check]\nfilename=f\nsize=64k\n{verify}\ntime_based\nruntime=60\nrate_iops=200"
        );
        let mut child = folder.command(BENCH, text, "").stderr(Stdio::piped()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if let Ok(file) = fs::File::options().write(true).open(folder.path().join("f")) {
                file.write_all_at(b"rot", 9000).unwrap();
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let last = BufReader::new(child.stderr.take().unwrap()).lines().last().unwrap().unwrap();
        assert!(last.contains("verify failed: the sector at byte 8704"), "{last}");
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn a_pattern_stands_for_an_earlier_run_unless_it_is_one_byte_repeated() {
    for (pattern, status) in [("0xaa55", 0), ("%o7", 0), ("0xffff", 1)] {
        let (folder, text) = (
            Folder::new(),
            format!("[a]\nrw=write\nsize=64k\nverify=pattern\nverify_pattern={pattern}"),
        );
        folder.jobs(&text, "");
        assert_eq!(folder.run(&text, "").status.code(), Some(status), "{pattern}");
        assert_eq!(folder.run(&text, "--verify_pattern=0x0102").status.code(), Some(1));
    }
}

#[test]
fn a_log_that_cannot_be_made_or_written_fails_the_run() {
    let folder = Folder::new();
    let output = folder.run("[a]\nsize=64k\n[b]\nstonewall\nsize=64k\nwrite_bw_log=missing/b", "");
    assert!(String::from_utf8_lossy(&output.stderr).contains("missing/b_bw.2.log"), "{output:?}");
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    std::os::unix::fs::symlink("/dev/full", folder.path().join("a_iops.1.log")).unwrap();
    let output = folder.run("[a]\nsize=64k\nwrite_iops_log", "");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write the log"), "{output:?}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_store_takes_a_rate_in_bytes_a_distribution_and_logs_with_a_line_for_each_record() {
    let folder = Folder::new();
    let text = "[global]\nioengine=barelog\nfilename=f\nbs=1k\nsize=8m\nwrite_lat_log\n\
                [in]\nrw=append\nbatch=5\nrate=100k\nruntime=300ms\n\
                [out]\nrw=randread\nsize=256k\nrandom_distribution=zipf:1.2\nnumber_ios=70";
    let jobs = folder.jobs(text, "");
    let lines = |name| fs::read_to_string(folder.path().join(name)).unwrap().lines().count() as f64;
    let appended = number(&jobs[0], "/write/total_ios");
    assert!((5.0..=30.0).contains(&appended), "{appended}");
    assert_eq!((lines("in_lat.1.log"), lines("out_clat.2.log")), (appended, 70.0));
}

#[test]
fn a_fixed_rate_is_never_exceeded_and_a_backlog_counts_as_latency() {
    for load in
        ["rw=append\niodepth=4", "rw=append\npolled", "ioengine=libaio\nrw=write\niodepth=4"]
    {
        let text =
            format!("[paced]\nfilename=null://\nsize=32m\ntime_based\nruntime=300ms\n{load}");
        let slow = &Folder::new().jobs(&text, "--rate_iops=100")[0];
        assert!((1.0..=30.0).contains(&number(slow, "/write/total_ios")), "{load}: {slow}");
        assert!(number(slow, "/write/iops") <= 100.01, "{load}: {slow}");
        // Every I/O is due at once, so the last has waited for about the whole run.
        let swamped = &Folder::new().jobs(&text, "--rate_iops=3g")[0];
        let (longest, runtime) =
            (number(swamped, "/write/clat_ns/max"), number(swamped, "/job_runtime"));
        let median = number(swamped, "/write/clat_ns/percentile/50.000000");
        assert!(longest > 0.9e6 * runtime && median > longest / 100.0, "{load}: {swamped}");
    }
}

#[test]
fn a_thread_whose_turn_comes_after_the_runtime_does_not_wait_for_it() {
    let text = "[a]\nfilename=null://\nrw=append\nbs=16\nbatch=10\nnumjobs=2\nsize=8m\nrate_iops=1\nruntime=1";
    let appended =
        Folder::new().jobs(text, "").into_iter().map(|job| number(&job, "/write/total_ios"));
    assert_eq!(appended.collect::<Vec<_>>(), [10.0, 0.0]);
}

#[test]
fn what_a_ramp_appends_is_stored_but_not_counted() {
    let folder = Folder::new();
    let jobs =
        folder.jobs("[a]\nfilename=f\nrw=append\nbs=16\nsize=8m\nramp_time=1\nruntime=50ms", "");
    let store = Store::open(folder.path().join("f"), Options::default().read_only(true)).unwrap();
    let stored = store.info().unwrap().partitions[0].next_offset;
    assert!(stored as f64 > number(&jobs[0], "/write/total_ios"), "{stored}: {jobs:?}");
}

#[test]
fn readers_of_a_store_make_one_pass_from_the_device_also_beside_a_writer() {
    let text = "[global]\nioengine=barelog\nfilename=f\nbs=1k\nsize=4m\nverify=crc32c\nbatch=7\n\
                [scan]\nrw=read\npartitions=4\nnumjobs=2\n\
                [lookups]\nstonewall\nrw=randread\nsize=256k\n[writer]\nrw=append\nruntime=50ms";
    let jobs = Folder::new().jobs(text, "");
    let reads: Vec<_> = jobs.iter().map(|job| number(job, "/read/total_ios")).collect();
    assert_eq!(reads, [2048.0, 2048.0, 256.0, 0.0]);
    assert!(number(&jobs[3], "/write/total_ios") >= 7.0);

    let alone = Folder::new().jobs(text.split_once("[lookups]").unwrap().0, "");
    assert!(number(&alone[0], "/device/bytes_read_per_record") >= 1024.0);
}

#[test]
fn the_examples_run_with_the_command_lines_options_in_place_of_their_own() {
    for example in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/jobs")).unwrap() {
        let text = fs::read(example.unwrap().path()).unwrap();
        for job in Folder::new().jobs(text, "--size 8m --runtime 50ms --ramp_time 0") {
            assert_eq!(job["job options"]["size"], "8388608");
            assert!(number(&job, "/read/total_ios") + number(&job, "/write/total_ios") > 0.0);
        }
    }
}

#[test]
fn a_flamegraph_names_the_engines_functions_also_on_its_own_thread() {
    let folder = Folder::new();
    let text = "[a]\nfilename=null://\nrw=append\nbs=256\niodepth=4096\nsize=32m";
    // However busy the machine is, some run is long enough for such samples.
    let is_named = (0..6).any(|doublings| {
        let output =
            folder.run(text, &format!("--flamegraph out.svg --runtime {}ms", 500 << doublings));
        let svg = fs::read_to_string(folder.path().join("out.svg")).unwrap();
        let names = ["<title>barelog::store::writer::append ", "<title>barelog::store::driver::"];
        output.status.success() && names.iter().all(|name| svg.contains(name))
    });
    assert!(is_named);
}
