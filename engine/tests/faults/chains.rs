//! Incremental backups, and the restore of their chain.

use std::time::SystemTime;

use barelog::{BackupError, BackupInfo, Batch, Error, Key, Options, Result, restore_chain};
use barelog_nvme::Address;
use barelog_nvme::sim::Disk;

use crate::rig::*;

fn back_up(rig: &mut Rig, base: Option<&Disk>, file: &Disk) -> Result<BackupInfo> {
    rig.checkpoint()?;
    match base {
        Some(base) => rig.snapshot()?.backup_since(base.open()?, file.open()?, |_| {}),
        None => rig.snapshot()?.backup(file.open()?, |_| {}),
    }
}

fn restored(chain: &[&Disk], options: &Options) -> Result<Rig> {
    let (target, chain) = (blank_file(), chain.iter().map(|file| file.open().unwrap()));
    let outcome = restore_chain(chain, target.open()?, options.clone(), |_| {});
    assert!(outcome.is_ok() || target.size() == 0, "a refusal has touched the target");
    outcome.map(|_| Rig::of(target, options.clone()))
}

fn refusal<T>(outcome: Result<T>) -> BackupError {
    match outcome {
        Err(Error::Backup(error)) => error.without_name().clone(),
        other => panic!("{:?}", other.err()),
    }
}

/// A store with a chain of three backups, between which all kinds of change were made.
fn story(options: &Options) -> (Rig, [Disk; 3]) {
    let (mut rig, files) = (Rig::with(orderly(), options.clone()), [(); 3].map(|()| blank_file()));
    for name in ["kept", "truncated", "trimmed", "deleted", "remade"] {
        rig.store(name, &mixed(0..9));
    }
    assert_eq!(back_up(&mut rig, None, &files[0]).unwrap().records, 45);

    let [truncated, trimmed, deleted, remade] =
        ["truncated", "trimmed", "deleted", "remade"].map(|name| rig.writer(name));
    let mut batch = Batch::new();
    batch.truncate(truncated, 4).trim(trimmed, 5).delete(deleted).delete(remade);
    rig.commit_batch(batch.set_metadata(trimmed, b"key", b"value")).unwrap();
    rig.store("truncated", &mixed(100..108));
    rig.store("remade", &mixed(200..203));
    rig.store("kept", &mixed(9..11));
    let second = back_up(&mut rig, Some(&files[0]), &files[1]).unwrap();
    assert!(second.base_time.is_some() && second.records <= 4 + 8 + 3 + 2, "{second:?}");

    rig.crash();
    rig.store("kept", &mixed(11..13));
    assert_eq!(back_up(&mut rig, Some(&files[1]), &files[2]).unwrap().records, 2);
    (rig, files)
}

#[test]
fn a_chain_restores_the_newest_state_in_whatever_order_it_is_named() {
    for options in [Options::default(), Options::default().key(Key::new(&[1; 32]))] {
        let (mut rig, [first, second, third]) = story(&options);
        for chain in [[&first, &second, &third], [&third, &first, &second]] {
            let mut copy = restored(&chain, &options).unwrap();
            for name in ["kept", "truncated", "trimmed", "remade"] {
                copy.assert_holds(name, &rig.contents(name));
                assert_eq!(copy.bounds(name), rig.bounds(name));
            }
            assert!(copy.existing_partition("deleted").is_err());
            assert_eq!(copy.value("trimmed", b"key").unwrap(), b"value");
        }
        assert_eq!(restored(&[&first, &second], &options).unwrap().bounds("kept"), 0..11);
    }
}

#[test]
fn records_that_were_replaced_by_others_of_the_same_time_are_copied_again() {
    let (mut rig, [full, incremental]) = (Rig::new(), [(); 2].map(|()| blank_file()));
    let (writer, time) = (rig.writer("log"), SystemTime::now());
    for (numbers, base, file) in [(0..5, None, &full), (10..15, Some(&full), &incremental)] {
        let mut batch = Batch::new();
        batch.truncate(writer, 0).timestamp(time);
        records(numbers, SMALL).iter().for_each(|record| _ = batch.append(writer, record));
        rig.commit_batch(&mut batch).unwrap();
        back_up(&mut rig, base, file).unwrap();
    }
    let mut copy = restored(&[&full, &incremental], &Options::default()).unwrap();
    copy.assert_holds("log", &records(10..15, SMALL));
}

#[test]
fn a_missing_or_damaged_or_foreign_link_is_refused_before_the_target_is_touched() {
    let options = Options::default();
    let (mut rig, [first, second, third]) = story(&options);
    for chain in [&[&first, &third][..], &[&second, &third], &[&third]] {
        assert!(matches!(refusal(restored(chain, &options)), BackupError::MissingBase { .. }));
    }
    let (sibling, foreign) = (blank_file(), blank_file());
    back_up(&mut rig, Some(&first), &sibling).unwrap();
    let forked = restored(&[&first, &second, &sibling], &options);
    assert!(matches!(refusal(forked), BackupError::NotAChain));

    let mut other = Rig::with(orderly(), options.clone());
    other.close().unwrap();
    other.create();
    back_up(&mut other, None, &foreign).unwrap();
    let on_another = back_up(&mut rig, Some(&foreign), &blank_file());
    assert!(matches!(refusal(on_another), BackupError::OtherStore));

    second.poke(Address(20_000), b"damage");
    let damaged = restored(&[&first, &second, &third], &options);
    assert!(matches!(refusal(damaged), BackupError::Damaged { .. }));
}
