//! A store grows past its cap only when told to, and says why it cannot.

use barelog::{Batch, Error, Info, Options, Result};
use barelog_nvme::sim::{Disk, Fault};

use crate::rig::*;

const CAP: u64 = 2 << 20;

fn file(options: Options) -> Rig {
    let mut config = orderly();
    (config.size, config.grows_to) = (0, Some(64 << 20));
    Rig::with(config, options)
}

fn grow(rig: &mut Rig, cap: Option<u64>) -> Result<Info> {
    barelog::grow(rig.disk.open()?, cap, rig.options())
}

/// Appends until that fails, and returns the error.
fn fill(rig: &mut Rig) -> Error {
    let (writer, record) = (rig.writer("filler"), record(0, LARGE));
    std::iter::repeat_with(|| rig.run(|core| core.append(&writer, &record)))
        .find_map(Result::err)
        .unwrap()
}

#[test]
fn a_full_file_takes_more_once_its_cap_is_raised_and_is_never_shrunk() {
    let mut rig = file(Options::default().max_size(CAP));
    assert!(matches!(fill(&mut rig), Error::Full));
    let before = rig.bounds("filler").end;
    rig.cut_power();
    assert!(matches!(grow(&mut rig, Some(CAP - BLOCK)), Err(Error::Unsuitable(_))));
    assert_eq!(grow(&mut rig, Some(2 * CAP)).unwrap().max_size, Some(2 * CAP));
    rig.open_intact();
    assert!(matches!(fill(&mut rig), Error::Full));
    assert!(rig.bounds("filler").end > 2 * before && rig.disk.size() == 2 * CAP);
    rig.close().unwrap();
    assert_eq!(grow(&mut rig, None).unwrap().max_size, None);
    rig.open_intact();
    rig.store("filler", &records(0..100, LARGE));
}

#[test]
fn a_device_that_has_grown_is_taken_in_whole_or_up_to_a_cap() {
    let mut config = orderly();
    config.size = CAP;
    let mut rig = Rig::on(config.clone());
    rig.store("log", &mixed(0..6));
    rig.close().unwrap();
    let image = rig.image();
    config.size = 4 * CAP;
    rig.disk = Disk::new(config);
    rig.restore(&image);
    assert!(matches!(grow(&mut rig, Some(5 * CAP)), Err(Error::Unsuitable(_))));
    assert_eq!(grow(&mut rig, Some(2 * CAP + 1)).unwrap().size, 2 * CAP);
    assert_eq!(grow(&mut rig, None).unwrap().size, 4 * CAP);
    rig.open_intact();
    assert_eq!(rig.info().size, 4 * CAP);
    rig.assert_holds("log", &mixed(0..6));
}

#[test]
fn a_growth_that_is_cut_at_any_step_leaves_the_old_cap_or_the_new() {
    let mut caps = Vec::new();
    for step in 0.. {
        let mut rig = file(Options::default().max_size(CAP));
        rig.store("log", &mixed(0..6));
        rig.cut_power();
        rig.fail_step(step, Fault::CutPower);
        let outcome = grow(&mut rig, Some(2 * CAP));
        rig.crash();
        rig.assert_holds("log", &mixed(0..6));
        caps.push(rig.info().max_size.unwrap());
        if outcome.is_ok() {
            break;
        }
    }
    assert!(caps.iter().all(|cap| [CAP, 2 * CAP].contains(cap)));
    assert!(caps.len() > 4 && caps.ends_with(&[2 * CAP]), "{caps:?}");
}

#[test]
fn a_device_error_while_the_file_grows_is_not_reported_as_full() {
    let mut rig = file(Options::default());
    rig.fail_all(Io::Grow, Fault::FailBefore);
    let error = fill(&mut rig);
    assert!(matches!(error, Error::CannotGrow(_)), "{error}");
    rig.heal();
    rig.pass(1);
    rig.store("filler", &records(0..20, LARGE));
}

#[test]
fn a_full_store_does_not_count_as_busy() {
    let mut rig = file(Options::default().max_size(CAP));
    assert!(matches!(fill(&mut rig), Error::Full));
    let (writer, busy) = (rig.writer("filler"), rig.metrics().busy);
    assert!(matches!(rig.append(&writer, &record(0, LARGE)), Err(Error::Full)));
    assert_eq!(rig.metrics().busy, busy);
}

#[test]
fn a_checkpoint_that_finds_no_space_says_that_the_store_is_full() {
    let (mut rig, sent) = (file(seldom_packed()), records(0..9, 56_000));
    rig.store("log", &sent[..8]);
    let (writer, mut batch) = (rig.writer("log"), Batch::new());
    (0..15).for_each(|key| _ = batch.set_metadata(writer, &[key], &[key; 4000]));
    rig.commit_batch(batch.append(writer, &sent[8])).unwrap();
    // No checkpoint has noted the growth, so the next open must ask for the space again.
    rig.cut_power();
    rig.disk.set_growth_limit(0);
    let outcome = rig.open().and_then(|()| rig.checkpoint());
    assert!(matches!(outcome, Err(Error::Full)), "{outcome:?}");
    rig.disk.set_growth_limit(64 << 20);
    rig.crash();
    rig.assert_holds("log", &sent);
}

#[test]
fn an_open_store_takes_more_once_its_cap_is_raised_and_keeps_that_after_a_crash() {
    let mut rig = file(Options::default().max_size(CAP));
    assert!(matches!(fill(&mut rig), Error::Full));
    let before = rig.bounds("filler").end;
    assert!(matches!(rig.run(|core| core.grow(Some(CAP / 2))), Err(Error::Unsuitable(_))));
    rig.run(|core| core.grow(Some(2 * CAP))).unwrap();
    assert!(matches!(fill(&mut rig), Error::Full));
    let after = rig.bounds("filler");
    assert!(after.end > 2 * before);
    rig.crash();
    assert_eq!((rig.info().max_size, rig.bounds("filler")), (Some(2 * CAP), after));
}
