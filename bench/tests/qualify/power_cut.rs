//! The mode for a real power cut. Here a kill is the cut.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::process::{Child, ChildStdout, Stdio};

use barelog::{Options, Store};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::image::{Image, create_a_store};

const CHECK: &str = "--after-power-cut acknowledged";

struct Writer {
    process: Child,
    output: BufReader<ChildStdout>,
    lines: String,
}

impl Writer {
    fn start(image: &Image) -> Self {
        let mut command = image.command("--power-cut --force");
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        Self { process, output, lines: String::new() }
    }

    fn await_acknowledgements(&mut self, count: usize) {
        (0..count).for_each(|_| assert!(self.output.read_line(&mut self.lines).unwrap() > 0));
    }

    /// Saves all that it said beside the image.
    fn cut(mut self, image: &Image) {
        self.process.kill().unwrap();
        self.output.read_to_string(&mut self.lines).unwrap();
        fs::write(image.beside("acknowledged"), &self.lines).unwrap();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn write_and_cut(image: &Image, acknowledgements: usize) {
    let mut writer = Writer::start(image);
    writer.await_acknowledgements(acknowledgements);
    writer.cut(image);
}

#[test]
fn a_device_that_kept_all_passes_after_its_store_has_gone_round_and_is_left_blank() {
    let image = Image::new(32);
    create_a_store(&image.path);
    write_and_cut(&image, 1500);
    let store = Store::open(&image.path, Options::default().read_only(true)).unwrap();
    assert!(store.info().unwrap().partitions.iter().all(|partition| partition.first_offset > 0));
    drop(store);
    let report = image.run(CHECK, 0).report;
    assert!(
        report.contains("PASSED") && report.contains("shows nothing of a power cut"),
        "{report}"
    );
    create_a_store(&image.path);
}

#[test]
fn a_device_that_lost_its_last_acknowledged_writes_fails_and_is_kept() {
    let image = Image::new(32);
    let mut writer = Writer::start(&image);
    writer.await_acknowledgements(20);
    // What is on the medium now is all that outlives the cut. It is a sound store, but an old one.
    let process = Pid::from_raw(writer.process.id() as i32);
    kill(process, Signal::SIGSTOP).unwrap();
    waitpid(process, Some(WaitPidFlag::WUNTRACED)).unwrap();
    let medium = fs::read(&image.path).unwrap();
    kill(process, Signal::SIGCONT).unwrap();
    // The pipe holds fewer than this, so some are of later writes.
    writer.await_acknowledgements(1400);
    writer.cut(&image);
    fs::write(&image.path, medium).unwrap();
    image.refuses(CHECK, 1, "FAILED  every acknowledged record outlived the cut");
}

#[test]
fn a_device_whose_records_changed_fails() {
    let image = Image::new(32);
    write_and_cut(&image, 100);
    Store::open(&image.path, Options::default()).unwrap().close().unwrap();
    let store = Store::open(&image.path, Options::default().read_only(true)).unwrap();
    let mut records = store.partitions().unwrap().into_iter().flat_map(|it| it.read(..).last());
    let record = records.find_map(|it| it.ok().filter(|it| it.len() > 64)).unwrap().to_vec();
    drop((records, store));
    let (bytes, file) = (fs::read(&image.path), fs::File::options().write(true).open(&image.path));
    let (bytes, file) = (bytes.unwrap(), file.unwrap());
    for at in (0..bytes.len() - 16)
        .filter(|&at| bytes[at] == record[0] && bytes[at..at + 16] == record[..16])
    {
        file.write_all_at(&[!record[0]], at as u64).unwrap();
    }
    image.refuses(CHECK, 1, "FAILED  every acknowledged record outlived the cut");
}

#[test]
fn the_acknowledgements_of_another_run_or_of_none_pass_nothing_and_destroy_nothing() {
    let image = Image::new(32);
    write_and_cut(&image, 1);
    let earlier = fs::read(image.beside("acknowledged")).unwrap();
    write_and_cut(&image, 50);
    fs::write(image.beside("acknowledged"), earlier).unwrap();
    image.refuses(CHECK, 1, "does not hold the store");
    fs::write(image.beside("acknowledged"), "Connection refused\n").unwrap();
    image.refuses(CHECK, 1, "holds no acknowledgement");
    image.refuses("--after-power-cut /dev/zero", 1, "not a file");
}
