//! Runs the command in a folder of its own.

pub(crate) mod disk;
pub(crate) mod plug_in;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::Duration;
use std::{env, thread};

use barelog::polled::{Core, Writer};
use barelog::{Error, Options};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_barelog");

/// A scratch folder on the build's file system, since /tmp may be tmpfs.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// One with a small store named `s`.
    pub(crate) fn with_store() -> Self {
        let folder = Self::new();
        folder.run("create s --wal-size 1MiB").succeeds();
        folder
    }

    /// One whose store has `numbers(0..count)` in partition `p`.
    pub(crate) fn with_numbers(count: u64) -> Self {
        let folder = Self::with_store();
        folder.feed("append s p", numbers(0..count)).succeeds();
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Makes a file of zeros.
    pub(crate) fn blank(&self, name: &str, size: usize) -> PathBuf {
        File::create(self.path(name)).unwrap().set_len(size as u64).unwrap();
        self.path(name)
    }

    /// The command with these arguments, which are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split(' ')).current_dir(&self.0);
        command
    }

    /// A shell's command line, in which `$0` is the program.
    pub(crate) fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line, PROGRAM]).current_dir(&self.0);
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.feed(arguments, "")
    }

    pub(crate) fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(arguments), input)
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// The offsets of a partition of `s`, as `info` tells them.
    pub(crate) fn offsets(&self, partition: &str) -> Option<Range<u64>> {
        let info = self.run("info s --json").succeeds().json();
        let found = info["partitions"].as_array()?.iter().find(|row| row["name"] == partition)?;
        Some(found["first_offset"].as_u64()?..found["next_offset"].as_u64()?)
    }

    /// Asserts that `action` changes no byte of a file.
    #[track_caller]
    pub(crate) fn keeps(&self, name: &str, action: impl FnOnce()) {
        let before = self.read(name);
        action();
        assert!(self.read(name) == before, "{name} was changed");
    }
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl From<Output> for Run {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        Self { status: status.code(), stdout, stderr: String::from_utf8(stderr).unwrap() }
    }
}

impl Run {
    pub(crate) fn of(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = spawn_piped(command);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        thread::scope(|scope| {
            // A command that fails leaves its input unread.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap().into()
        })
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.ends_with(0)
    }

    #[track_caller]
    pub(crate) fn fails(self, message: &str) -> Self {
        self.ends_with(1).says(message)
    }

    #[track_caller]
    pub(crate) fn ends_with(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, message: &str) -> Self {
        assert!(self.stderr.contains(message), "{message:?} is not in {:?}", self.stderr);
        self
    }

    /// Asserts that the last message names this device exactly once, quoted or not.
    #[track_caller]
    pub(crate) fn names_once(self, device: &str) -> Self {
        let words = self.stderr.lines().last().unwrap_or_default().split(' ');
        let names = words.filter(|word| word.trim_matches(['"', ':']) == device);
        assert_eq!(names.count(), 1, "{}", self.stderr);
        self
    }

    /// Asserts that standard error has nothing, but for a note of what the machine forbids.
    #[track_caller]
    pub(crate) fn says_nothing(self) -> Self {
        let of_the_machine = ["io_uring", "tmpfs", "O_DIRECT"];
        let is_note = |line: &str| of_the_machine.iter().any(|word| line.contains(word));
        assert!(self.stderr.lines().all(is_note), "{}", self.stderr);
        self
    }

    /// Asserts success and exactly this output.
    #[track_caller]
    pub(crate) fn prints(self, expected: impl AsRef<[u8]>) -> Self {
        let (run, expected) = (self.succeeds(), expected.as_ref());
        let show = |bytes: &[u8]| {
            format!("{} bytes: {}", bytes.len(), bytes[..bytes.len().min(200)].escape_ascii())
        };
        assert!(run.stdout == expected, "got {}\nnot {}", show(&run.stdout), show(expected));
        run
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

/// A program that is talked to line by line. It is killed if it is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    pub(crate) stdout: BufReader<ChildStdout>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = spawn_piped(command);
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert!(line.pop() == Some('\n'), "it ended early: {:?}", self.finish());
        line
    }

    /// Ends its input, and waits for it.
    pub(crate) fn finish(&mut self) -> Run {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for it, with its input still open.
    pub(crate) fn wait(&mut self) -> Run {
        let mut stdout = Vec::new();
        std::io::copy(&mut self.stdout, &mut stdout).unwrap();
        let stderr = std::io::read_to_string(self.child.stderr.as_mut().unwrap()).unwrap();
        Run { status: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn spawn_piped(command: &mut Command) -> Child {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    child.unwrap_or_else(|error| panic!("cannot run {command:?}; see tools/check: {error}"))
}

pub(crate) fn rig(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("rigs").join(name))
}

/// Runs the body of the calling test in a process that runs no other test.
pub(crate) fn in_own_process(body: impl FnOnce()) {
    const ALONE: &str = "BARELOG_TEST_ALONE";
    if env::var_os(ALONE).is_some() {
        return body();
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args([&name, "--exact", "--include-ignored", "--nocapture"]).env(ALONE, "1");
    let run = Run::of(&mut again, "").succeeds();
    assert!(run.text().contains(" 1 passed"), "{}", run.text());
    eprint!("{}", run.stderr);
}

/// A line for each number.
pub(crate) fn numbers(range: Range<u64>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// Bytes that depend on the seed, among which is no newline.
pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    fill_with_noise(&mut bytes, seed, length);
    bytes
}

pub(crate) fn fill_with_noise(bytes: &mut Vec<u8>, seed: u64, length: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    bytes.resize(length, 0);
    let (words, rest) = bytes.as_chunks_mut();
    let mut next = || (random.u64(..) | 0x2020_2020_2020_2020).to_le_bytes();
    words.iter_mut().for_each(|word| *word = next());
    rest.copy_from_slice(&next()[..rest.len()]);
}

/// Where these bytes last occur in an image.
pub(crate) fn place_of(bytes: &[u8], image: &[u8]) -> usize {
    memchr::memmem::rfind(image, bytes).expect("the image holds the bytes")
}

/// An output that nobody reads. A socket, since a pipe stays open while another test's child is
/// between its fork and its exec.
pub(crate) fn closed_pipe() -> Stdio {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    ours.shutdown(std::net::Shutdown::Both).unwrap();
    std::os::fd::OwnedFd::from(theirs).into()
}

/// Leaves `s` as a crash does, just after these records were acknowledged in `p` one by one.
pub(crate) fn crash_after(folder: &Folder, records: &[&[u8]]) {
    let mut core = Core::open(folder.path("s"), Options::default()).unwrap();
    let writer = writer_of(&mut core, "p");
    records.iter().for_each(|record| append_durably(&mut core, &writer, record).unwrap());
}

pub(crate) fn writer_of(core: &mut Core, name: &str) -> Writer {
    core.partition(name).and_then(|partition| core.writer(partition)).unwrap()
}

pub(crate) fn append_durably(
    core: &mut Core,
    writer: &Writer,
    record: &[u8],
) -> barelog::Result<()> {
    loop {
        match core.append(writer, record) {
            Err(Error::Busy(_)) => core.wait(Duration::from_millis(1)),
            admitted => return core.wait_for(&admitted?),
        }
    }
}
