//! `barelog-bench qualify`: shows what barelog does on one drive.
//!
//! A run takes a blank [`drive`] through the block layer's [`conformance`] checks, [`kills`] of a
//! writer and the measured [`loads`], makes it blank again, and prints a [`report`]. A
//! [`power_cut`] interrupts the same [`workload`] as the kills do.

mod acknowledgement;
mod conformance;
mod describe;
mod drive;
mod kills;
mod loads;
mod power_cut;
mod report;
mod settings;
mod workload;

use std::time::Duration;

use anyhow::{Result, anyhow};
use barelog_conformance::CHECKS;

use self::drive::Drive;
use self::report::Report;
pub(crate) use self::settings::Settings;
use self::workload::Workload;
use crate::{output, units};

pub(crate) fn run(settings: &Settings) -> Result<()> {
    let drive = Drive::find(&settings.device, settings.io)?;
    if let Some(acknowledgements) = &settings.after_power_cut {
        return power_cut::check(&drive, acknowledgements);
    }
    if let Some((seed, working_set)) = settings.writer.zip(settings.size) {
        return power_cut::write(&drive, Workload { seed, working_set }, || {});
    }
    if !settings.force {
        drive.check_blank().map_err(|error| {
            anyhow!("{error:#}; it is untouched; name a blank device, or destroy it with --force")
        })?;
    }
    let workload =
        Workload { seed: fastrand::u64(..), working_set: drive.working_set(settings.size)? };
    if settings.power_cut {
        workload.create(&drive)?;
        return power_cut::write(&drive, workload, || {
            output::note("writing; cut the power at any time, and then run with --after-power-cut");
        });
    }
    qualify(&drive, workload, settings.runtime)
}

fn qualify(drive: &Drive, workload: Workload, runtime: Duration) -> Result<()> {
    let (mut report, working_set) = (Report::new(drive), workload.working_set);
    report.facts.push(("working set", units::bytes(working_set as f64)));
    report.facts.push(("runtime", format!("{runtime:?}")));
    let no_remark = |()| String::new();
    for check in CHECKS {
        let title = check.name.replace('_', " ");
        report.check(&title, || conformance::run(check, drive).map(no_remark));
    }
    report.check("every block of the working set reads back", || {
        loads::write_and_read_back(drive, working_set).map(no_remark)
    });
    report.check("a killed writer loses no acknowledged record", || {
        kills::run(drive, workload, runtime / 3)
    });
    let mut rows = vec!["The loads were not measured, because a check failed.".into()];
    if report.failures() == 0 {
        report.check("the loads run, and their records read back", || {
            rows = loads::measure(drive, working_set, runtime * 2 / 3)?;
            Ok(String::new())
        });
    }
    report.loads = rows;
    report.check("the device is blank again", || drive.wipe(working_set).map(no_remark));
    report.finish("qualify")
}
