//! The peers and the comparison, at sizes that show only that they work.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const PEERS: [&str; 6] = ["okaywal", "raft-engine", "raft-log", "wal-db", "fjall", "rocksdb"];

fn bench(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_barelog-bench"));
    command.current_dir(folder).args(arguments.split_whitespace()).output().unwrap()
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn compare(folder: &Path, arguments: &str) -> Vec<Value> {
    let output = bench(folder, &format!("compare --out . --size 32m --runtime 50ms {arguments}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let results: Value =
        serde_json::from_slice(&fs::read(folder.join("results.json")).unwrap()).unwrap();
    results["rows"].as_array().unwrap().clone()
}

#[test]
fn the_comparison_measures_every_row_and_leaves_only_its_results() {
    let folder = scratch();
    let rows = compare(folder.path(), "--engines barelog,fio --rounds 1 --quiet-partitions 100");
    assert_eq!(rows.len(), 24);
    let table = fs::read_to_string(folder.path().join("results.md")).unwrap();
    for row in &rows {
        assert!(table.contains(&format!("| {} |", row["title"].as_str().unwrap())), "{table}");
        // On a busy machine, no I/O may complete after so short a ramp.
        let line = &row["lines"][0];
        let is_timed = line["figure"].as_str().unwrap().contains("p99")
            || ["random", "modelled"].contains(&row["name"].as_str().unwrap());
        assert!(line["barelog"]["median"].is_number() || is_timed, "{row}");
    }
    let lone = &rows[0]["lines"];
    assert!(lone[0]["met"].is_null() && lone[1]["against"].as_str().unwrap().starts_with("fio"));

    let mut left: Vec<_> =
        fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["latency.svg", "results.json", "results.md", "throughput.svg"]);
    assert!(fs::read_to_string(folder.path().join("throughput.svg")).unwrap().contains("fio"));
}

#[test]
fn the_appends_run_in_every_folder_and_stand_side_by_side() {
    let (folder, memory) = (scratch(), tempfile::tempdir_in("/dev/shm").unwrap());
    let folders = format!("--folder . --folder {}", memory.path().display());
    let rows = compare(
        folder.path(),
        &format!("--only pipelined,idle --engines file --rounds 1 {folders}"),
    );
    let names: Vec<_> = rows.iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["pipelined", "pipelined", "idle"]);
    assert_eq!(rows[1]["folder"], memory.path().to_str().unwrap());
    for row in &rows[..2] {
        let options = |name| &row["contenders"][name]["rounds"][0]["jobs"][0]["job options"];
        assert_eq!([&options("barelog")["iodepth"], &options("barelog")["batch"]], ["4096", "1"]);
        assert_eq!([&options("file")["iodepth"], &options("file")["batch"]], ["1", "4096"]);
    }
    let table = fs::read_to_string(folder.path().join("results.md")).unwrap();
    let line = table.lines().find(|line| line.contains("64 partitions")).unwrap();
    assert_eq!(line.matches("| file |").count(), 2, "{table}");
    assert_eq!(fs::read_dir(&memory).unwrap().count(), 0);
}

#[cfg(feature = "peers")]
#[test]
fn a_peer_has_as_many_records_in_flight_with_callbacks_as_without() {
    let rows = compare(scratch().path(), "--only pipelined --engines raft-log,wal-db --rounds 1");
    for engine in ["raft-log", "wal-db"] {
        let job = &rows[0]["contenders"][engine]["rounds"][0]["jobs"][0];
        let option = |name| job["job options"][name].as_str().unwrap().parse::<u64>().unwrap();
        assert_eq!(option("iodepth") * option("batch"), 4096, "{engine}");
        assert!(job["write"]["total_ios"].as_u64().unwrap().is_multiple_of(option("batch")));
    }
}

#[cfg(not(feature = "peers"))]
#[test]
fn a_build_without_the_peers_says_how_to_get_them() {
    let folder = scratch();
    let jobs = PEERS.map(|peer| format!("--engine {peer} --filename peer --rw append"));
    for arguments in jobs.iter().map(String::as_str).chain(["compare"]) {
        let output = bench(folder.path(), arguments);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("--features peers"), "{output:?}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

/// The probe fails if a record is missing, or if barelog finds its store closed.
#[cfg(feature = "peers")]
#[test]
fn every_engine_has_its_acknowledged_records_after_a_kill_in_every_round() {
    let rows = compare(scratch().path(), "--only open --rounds 2");
    for engine in PEERS.into_iter().chain(["barelog"]) {
        let rounds = rows[0]["contenders"][engine]["rounds"].as_array().unwrap();
        assert_eq!(rounds.iter().filter(|round| round["open_ns"].as_u64() > Some(0)).count(), 2);
    }
}

#[cfg(feature = "peers")]
#[test]
fn a_peer_takes_over_an_earlier_runs_target_and_spares_a_users_files() {
    let folder = scratch();
    let append = |engine: &str, more: &str| {
        let load =
            "--rw append --bs 256 --batch 3 --numjobs 2 --partitions 3 --size 8m --runtime 50ms";
        bench(folder.path(), &format!("--engine {engine} {load} --output-format json {more}"))
    };
    for engine in ["barelog"].into_iter().chain(PEERS).chain(["barelog"]) {
        let output = append(engine, "--filename target");
        assert!(output.status.success(), "{engine}: {output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(report["jobs"][0]["write"]["total_ios"].as_u64().unwrap() >= 6, "{engine}");
    }
    fs::write(folder.path().join("notes"), "precious").unwrap();
    for (more, status) in [(".", 1), ("notes", 1), (". --force", 0), (". --force", 0)] {
        assert_eq!(append("fjall", &format!("--filename {more}")).status.code(), Some(status));
        assert_eq!(fs::read(folder.path().join("notes")).unwrap(), b"precious");
    }
}
