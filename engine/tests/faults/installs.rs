//! An install leaves a partition with its old contents or its new ones, and leaks nothing.

use barelog::polled::{Core, Cursor, Install, Writer};
use barelog::{Batch, Error, Options, Result};
use barelog_nvme::sim::Fault;

use crate::rig::*;

fn with_old(mut rig: Rig) -> Rig {
    let log = rig.writer("log");
    rig.store("log", &mixed(0..4));
    rig.commit_batch(Batch::new().set_metadata(log, b"term", b"old").set_position(log, "a", 1))
        .unwrap();
    rig
}

fn begin(rig: &mut Rig) -> Result<(Install, Writer)> {
    let old = rig.existing_partition("log")?;
    let install = rig.begin_install(old, 500)?;
    let writer = Core::writer(rig, install.partition())?;
    Ok((install, writer))
}

fn fill(rig: &mut Rig, writer: &Writer) -> Result<()> {
    mixed(500..506).iter().try_for_each(|record| rig.append(writer, record).map(drop))?;
    rig.set_metadata(writer, b"term", b"new").map(drop)
}

/// Whether the partition has the new contents. It must have those or the old, whole.
#[track_caller]
fn is_new(rig: &mut Rig) -> bool {
    let new = rig.value("log", b"term").unwrap() == b"new";
    let offsets = if new { 500..506 } else { 0..4 };
    assert_eq!((rig.bounds("log"), rig.info().partitions.len()), (offsets.clone(), 1));
    rig.assert_holds("log", &mixed(offsets));
    let position = rig.position(rig.existing_partition("log").unwrap(), "a").unwrap();
    assert_eq!(position, (!new).then_some(1));
    new
}

#[track_caller]
fn assert_no_leak(rig: &mut Rig) {
    let log = rig.writer("log");
    rig.run(|core| core.delete(&log)).unwrap();
    rig.checkpoint().unwrap();
    assert_eq!(rig.metrics().space.records, 0);
}

#[test]
fn an_install_is_unseen_until_its_commit_and_then_the_old_handles_are_stale() {
    let mut rig = with_old(Rig::new());
    let (old, mut cursor) = (rig.writer("log"), rig.cursor("log", ..));
    let (install, writer) = begin(&mut rig).unwrap();
    fill(&mut rig, &writer).unwrap();
    rig.checkpoint().unwrap();
    let token = rig.commit_install(&install, &writer).unwrap();
    assert_eq!(rig.bounds("log"), 0..4);

    rig.wait_for(&token).unwrap();
    assert_eq!(rig.existing_partition("log").unwrap(), install.partition());
    assert!(matches!(rig.append(&old, b"late"), Err(Error::StaleHandle)));
    assert!(matches!(rig.next(&mut cursor), Some(Err(Error::StaleHandle))));
    for restart in [Rig::linger, Rig::crash, Rig::reopen] {
        restart(&mut rig);
        assert!(is_new(&mut rig));
    }
    assert_no_leak(&mut rig);
}

#[test]
fn an_install_that_is_cut_at_any_step_leaves_the_old_contents_or_the_new() {
    let mut outcomes = [0; 2];
    for (config, fault) in
        disks(4).zip([Fault::CutPower, Fault::CutPower, Fault::Kill, Fault::Tear])
    {
        for step in 0.. {
            let mut rig = with_old(Rig::on(config.clone()));
            rig.fail_step(step, fault);
            let committed = begin(&mut rig).and_then(|(install, writer)| {
                fill(&mut rig, &writer)?;
                rig.checkpoint()?;
                rig.run(|core| core.commit_install(&install, &writer))
            });
            let done = committed.is_ok() && rig.checkpoint().is_ok();
            rig.crash();
            let new = is_new(&mut rig);
            match committed {
                Ok(()) => assert!(new),
                Err(error) => assert!(error.is_unknown() || !new),
            }
            outcomes[usize::from(new)] += 1;
            assert_no_leak(&mut rig);
            if done {
                break;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 8), "{outcomes:?}");
}

#[test]
fn a_discard_that_is_cut_at_any_step_leaves_the_old_contents() {
    for step in 0.. {
        let mut rig = with_old(Rig::new());
        let (install, writer) = begin(&mut rig).unwrap();
        fill(&mut rig, &writer).unwrap();
        rig.checkpoint().unwrap();
        rig.fail_step(step, Fault::CutPower);
        rig.discard_install(install);
        let done = rig.checkpoint().is_ok();
        if done {
            rig.heal()
        } else {
            rig.crash()
        }
        assert!(!is_new(&mut rig));
        assert_no_leak(&mut rig);
        if done {
            break;
        }
    }
}

#[test]
fn an_install_whose_body_fails_is_not_stored_and_goes_by_itself() {
    let mut rig = with_old(Rig::new());
    rig.fail_nth(Io::Data, 1, Fault::FailAfter);
    let (install, writer) = begin(&mut rig).unwrap();
    fill(&mut rig, &writer).unwrap();
    let committed = rig.run(|core| core.commit_install(&install, &writer));
    assert!(matches!(committed, Err(Error::NotStored(_))));
    rig.settle();
    assert!(matches!(rig.offsets(install.partition()), Err(Error::StaleHandle)));
    assert!(!is_new(&mut rig));
    assert_no_leak(&mut rig);
}

#[test]
fn of_two_installs_only_the_first_to_commit_is_stored() {
    let mut rig = with_old(Rig::new());
    let [(late, empty), (install, writer)] = [(); 2].map(|()| begin(&mut rig).unwrap());
    fill(&mut rig, &writer).unwrap();
    let token = rig.commit_install(&install, &writer).unwrap();
    assert!(matches!(rig.commit_install(&late, &empty), Err(Error::StaleHandle)));
    rig.wait_for(&token).unwrap();
    rig.crash();
    assert!(is_new(&mut rig));
}

#[test]
fn an_install_cannot_replace_one_that_was_refused() {
    let mut rig = with_old(Rig::with(orderly(), Options::default().memory_budget(4 << 20)));
    rig.inject(|io, before| match io {
        Io::Data if before == 0 => Some(Fault::FailBefore),
        Io::Superblock => Some(Fault::Stall(SECOND)),
        _ => None,
    });
    let (first, writer) = begin(&mut rig).unwrap();
    drop(rig.append(&writer, &record(0, LARGE)).unwrap());
    let refused = rig.commit_install(&first, &writer).unwrap();
    let second = rig.begin_install(first.partition(), 0).unwrap();
    let writer = Core::writer(&rig, second.partition()).unwrap();

    // With all memory taken, the store cannot discard the first as soon as it is refused.
    let body = rig.next(&mut Cursor::new(first.partition(), ..).in_flight());
    let memory: Vec<_> = std::iter::from_fn(|| rig.reserve(&writer, 1).ok()).collect();
    assert!(matches!(rig.wait_for(&refused), Err(Error::NotStored(_))));
    drop((body, memory));
    assert!(matches!(rig.commit_install(&second, &writer), Err(Error::StaleHandle)));
    rig.settle();
    rig.crash();
    assert!(!is_new(&mut rig));
}
