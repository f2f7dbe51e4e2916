//! A file that stands for a drive, and the command on it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use barelog::{Options, Store};
use tempfile::TempDir;

pub(crate) const BENCH: &str = env!("CARGO_BIN_EXE_barelog-bench");
/// Part of each image's name, as a serial number is of a name in `/dev/disk/by-id`.
pub(crate) const SERIAL: &str = "S4EWNX0R123456";
pub(crate) const BRIEF: &str = "--size 32m --runtime 600ms";

pub(crate) struct Image {
    pub(crate) path: PathBuf,
    folder: TempDir,
}

impl Image {
    pub(crate) fn new(mebibytes: u64) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = folder.path().join(format!("nvme \"{SERIAL}\""));
        File::create_new(&path).unwrap().set_len(mebibytes << 20).unwrap();
        Self { path, folder }
    }

    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn command(&self, options: &str) -> Command {
        let mut command = Command::new(BENCH);
        command.current_dir(self.folder.path());
        command.arg("qualify").arg(&self.path).args(options.split_whitespace());
        command
    }

    pub(crate) fn run(&self, options: &str, status: i32) -> Said {
        Said::of(&self.command(options).output().unwrap(), status)
    }

    /// Checks that it is refused with this cause, and that the image is as it was.
    #[track_caller]
    pub(crate) fn refuses(&self, options: &str, status: i32, cause: &str) {
        let before = fs::read(&self.path).unwrap();
        let said = self.run(options, status);
        assert!(said.report.contains(cause) || said.messages.contains(cause), "{said:?}");
        assert!(fs::read(&self.path).unwrap() == before, "{options} changed the device");
    }
}

#[derive(Debug)]
pub(crate) struct Said {
    pub(crate) report: String,
    pub(crate) messages: String,
}

impl Said {
    #[track_caller]
    pub(crate) fn of(output: &Output, status: i32) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (report, messages) = (text(&output.stdout), text(&output.stderr));
        assert_eq!(output.status.code(), Some(status), "{report}{messages}");
        assert!(
            !report.contains(SERIAL) && !report.contains(env!("CARGO_TARGET_TMPDIR")),
            "{report}"
        );
        Self { report, messages }
    }

    pub(crate) fn failures(&self) -> Vec<&str> {
        self.report.lines().filter_map(|line| line.strip_prefix("FAILED  ")).collect()
    }
}

/// Does what `barelog create` does.
#[track_caller]
pub(crate) fn create_a_store(device: &Path) {
    Store::create(device, Options::default().wal_size(1 << 20)).unwrap().close().unwrap();
}
