//! The two halves of a test with a real power cut: the writer before it, and the check after it.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::acknowledgement::{Acknowledgement, this_boot};
use super::drive::Drive;
use super::report::Report;
use super::workload::Workload;
use crate::output;

/// Writes for ever, and prints each acknowledgement after the store has given it. `begun` is
/// called after the first.
pub(super) fn write(drive: &Drive, workload: Workload, begun: impl FnOnce()) -> Result<()> {
    const UNSENT: &str = "cannot send an acknowledgement, so the writer has stopped; \
                          to begin again, add --force";
    let mut sink = File::from(io::stdout().as_fd().try_clone_to_owned().context(UNSENT)?);
    // A file, even one on another machine, would wait in this machine's page cache.
    let is_file = sink.metadata().context(UNSENT)?.is_file();
    let mut begun = Some(begun);
    match workload.write(drive, |acknowledgement| {
        sink.write_all(format!("{acknowledgement}\n").as_bytes()).context(UNSENT)?;
        if is_file {
            sink.sync_data().context(UNSENT)?;
        }
        begun.take().into_iter().for_each(|begun| begun());
        Ok(())
    })? {}
}

/// Only a device that passes is made blank. One that fails stays as it is, to be examined.
pub(super) fn check(drive: &Drive, acknowledgements: &Path) -> Result<()> {
    let last = read(acknowledgements).with_context(|| format!("{acknowledgements:?}"))?;
    let workload = Workload { seed: last.seed, working_set: last.working_set };
    let mut report = Report::new(drive);
    let restarted = match last.boot == this_boot() {
        true => "no, so this shows nothing of a power cut unless the drive alone lost power",
        false => "yes, or this is another machine",
    };
    report.facts.push(("restarted", restarted.into()));
    report.check("every acknowledged record outlived the cut", || {
        let compared = workload.check(drive, &last)?;
        Ok(format!("{} records acknowledged, {compared} compared", last.records()))
    });
    if report.failures() == 0 {
        report.check("the store recovers, and has no damage", || {
            workload.recover(drive, &last).map(|()| String::new())
        });
    }
    if report.failures() == 0 {
        report.check("the device is blank again", || {
            drive.wipe(workload.working_set).map(|()| String::new())
        });
    } else {
        output::note("the device is not wiped, so that it can be examined");
    }
    report.finish("qualify --after-power-cut")
}

fn read(path: &Path) -> Result<Acknowledgement> {
    let last = if path == "-" {
        Acknowledgement::read_last(io::stdin().lock())
    } else {
        let file = File::open(path).context("cannot open it")?;
        let kind = file.metadata()?.file_type();
        ensure!(
            kind.is_file() || std::os::unix::fs::FileTypeExt::is_fifo(&kind),
            "it is not a file; name the file that holds the output of --power-cut"
        );
        Acknowledgement::read_last(BufReader::new(file))
    };
    last.context("cannot read it")?
        .context("it holds no acknowledgement; name the file that holds the output of --power-cut")
}
