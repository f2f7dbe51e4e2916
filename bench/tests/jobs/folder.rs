//! Runs a job file in a folder of its own, and reads the report.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

pub(crate) const BENCH: &str = env!("CARGO_BIN_EXE_barelog-bench");

/// Where the job file and its targets are.
pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn command(&self, program: &str, text: impl AsRef<[u8]>, options: &str) -> Command {
        fs::write(self.path().join("jobs.fio"), text).unwrap();
        let mut command = Command::new(program);
        command.current_dir(self.path()).arg("jobs.fio").args(options.split_whitespace());
        command
    }

    pub(crate) fn run(&self, text: impl AsRef<[u8]>, options: &str) -> Output {
        self.command(BENCH, text, options).output().unwrap()
    }

    pub(crate) fn jobs(&self, text: impl AsRef<[u8]>, options: &str) -> Vec<Value> {
        jobs_of(&self.run(text, &format!("{options} --output-format=json")))
    }
}

pub(crate) fn jobs_of(output: &Output) -> Vec<Value> {
    assert!(output.status.success(), "{output:?}");
    let start = output.stdout.iter().position(|&byte| byte == b'{').unwrap();
    let report: Value = serde_json::from_slice(&output.stdout[start..]).unwrap();
    report["jobs"].as_array().unwrap().clone()
}

/// What does not depend on the speed.
pub(crate) fn counts(jobs: &[Value]) -> Vec<String> {
    let fields = "jobname groupid read/total_ios read/io_bytes write/total_ios write/io_bytes sync/total_ios";
    let field = |job: &Value, name| format!("{name}={}", job.pointer(&format!("/{name}")).unwrap());
    jobs.iter().map(|job| fields.split(' ').map(|name| field(job, name) + " ").collect()).collect()
}

pub(crate) fn number(job: &Value, pointer: &str) -> f64 {
    job.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {job}"))
}
