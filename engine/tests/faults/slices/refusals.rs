//! What would harm a slice, or the data that slices would replace, is refused with nothing written.

use barelog_nvme::Salt;

use super::*;
use crate::backups::back_up;
use crate::rig::Rig;

#[track_caller]
fn assert_locked<T: std::fmt::Debug>(outcome: Result<T>) {
    let locked = matches!(&outcome, Err(Error::Open(why)) if matches!(**why, OpenError::Locked(_)));
    assert!(locked, "{outcome:?}");
}

/// Asserts that each way to use the disk as a whole is refused like this, and writes nothing.
fn assert_whole_is_refused(disk: &Disk, expected: &SliceError) {
    let backup = back_up(&mut Rig::new());
    let (store, spare) = (Disk::new(orderly()), || Disk::new(orderly()).open().unwrap());
    Log::on(whole(&store)).core.close().unwrap();
    let changes = changes_during(disk, || {
        let source = barelog::Store::open(whole(&store), options().read_only(true)).unwrap();
        let outcomes = [
            Core::open(whole(disk), options()).map(drop),
            Core::open(whole(disk), options().read_only(true)).map(drop),
            Core::open_or_create(whole(disk), forced()).map(drop),
            Core::create(whole(disk), forced()).map(drop),
            barelog::restore(backup.open().unwrap(), whole(disk), forced(), |_| {}).map(drop),
            barelog::salvage(whole(disk), spare(), options(), |_| {}).map(drop),
            barelog::salvage(whole(&store), whole(disk), forced(), |_| {}).map(drop),
            barelog::grow(whole(disk), None, options()).map(drop),
            barelog::verify(whole(disk), options(), |_| {}).map(drop),
            source.backup(whole(disk), |_| {}).map(drop),
        ];
        outcomes.into_iter().for_each(|outcome| assert_eq!(&refusal(outcome), expected));
    });
    assert_eq!(changes, []);
}

#[test]
fn a_device_with_slices_is_refused_as_a_whole_even_by_force_and_with_one_copy_zeroed() {
    assert_whole_is_refused(&sliced(orderly()), &SliceError::Sliced);
    for copy in SUPERBLOCKS {
        let disk = sliced(orderly());
        disk.poke(Address(copy), &[0; 64 << 10]);
        assert_whole_is_refused(&disk, &SliceError::Sliced);
    }
}

#[test]
fn a_table_with_two_damaged_copies_goes_only_by_a_forced_removal() {
    let disk = sliced(orderly());
    (0..2).for_each(|copy| damage(&disk, copy));
    assert_whole_is_refused(&disk, &SliceError::Damaged);
    let changes = changes_during(&disk, || {
        assert_eq!(refusal(slice(&disk, "a")), SliceError::Damaged);
        let made = slices::create(whole(&disk), &["c"], sized(2), forced());
        assert_eq!(refusal(made), SliceError::Damaged);
        assert_eq!(refusal(slices::remove_all(whole(&disk), options())), SliceError::Damaged);
    });
    assert_eq!(changes, []);
    slices::remove_all(whole(&disk), forced()).unwrap();
    Core::create(whole(&disk), options()).unwrap();
}

#[test]
fn a_newer_table_in_either_copy_is_refused_untouched() {
    for address in SUPERBLOCKS.map(Address) {
        let disk = sliced(orderly());
        let mut header = disk.peek(Extent::new(address, 4096));
        header[40] = 2;
        let checksum = Salt(0).checksum(address, 0, &header[12..]);
        header[8..12].copy_from_slice(&checksum.to_le_bytes());
        disk.poke(address, &header);

        assert_whole_is_refused(&disk, &SliceError::NewerFormat(2));
        let changes = changes_during(&disk, || {
            let outcomes = [
                slice(&disk, "a").map(drop),
                names(&disk).map(drop),
                slices::create(whole(&disk), &["c"], sized(2), forced()).map(drop),
                slices::remove(whole(&disk), "a", forced()),
                slices::remove_all(whole(&disk), forced()),
            ];
            outcomes
                .into_iter()
                .for_each(|one| assert_eq!(refusal(one), SliceError::NewerFormat(2)));
        });
        assert_eq!(changes, []);
    }
}

#[test]
fn slices_that_overlap_do_not_fit_or_break_a_rule_are_all_refused() {
    let disk = sliced(orderly());
    slices::create(whole(&disk), &["z"], sized(2).start(13 * MIB), options()).unwrap();
    let many = Vec::from_iter((0..1022).map(|number| number.to_string()));
    let many = Vec::from_iter(many.iter().map(String::as_str));
    let cases: [(&[&str], Layout, &str); 14] = [
        (&["c"], sized(2).start(8 * MIB), "overlap the slice \"b\""),
        (&["c"], Layout::default().start(MIB), "overlap the slice \"a\""),
        (&["c", "d"], sized(3).start(9 * MIB), "overlap the slice \"z\""),
        (&["c"], Layout::default().size(u64::MAX).start(15 * MIB), "at most 1048576 are free"),
        (&["c"], sized(5), "at most 4194304 are free"),
        (&["c", "d", "e"], Layout::default(), "no room"),
        (&["c", "a"], sized(2), "\"a\" is taken"),
        (&["c", "c"], sized(2), "\"c\" is taken"),
        (&["c", "\x1b[2J"], sized(2), r#""\u{1b}[2J" cannot name"#),
        (&[], sized(2), "at least one name"),
        (&many, sized(2), "at most 1024"),
        (&["c"], sized(1), "at least 2 MiB"),
        (&["c"], sized(2).start(0), "cannot start"),
        (&["c"], sized(2).start(9 * MIB + 4096), "cannot start"),
    ];
    let changes = changes_during(&disk, || {
        for (names, layout, words) in cases {
            let message =
                refusal(slices::create(whole(&disk), names, layout, forced())).to_string();
            assert!(message.contains(words), "{message}");
        }
        let nested = slices::create(slice(&disk, "a").unwrap(), &["c"], sized(2), forced());
        assert_eq!(refusal(nested), SliceError::Nested);
        let read_only = slices::remove(whole(&disk), "a", options().read_only(true));
        assert!(matches!(read_only, Err(Error::ReadOnly)));
    });
    assert_eq!(changes, []);

    // New slices take the gaps, from the lowest.
    slices::remove(whole(&disk), "a", options()).unwrap();
    let made = slices::create(whole(&disk), &["c", "d"], sized(3), options()).unwrap();
    assert_eq!([made[0].start, made[1].start], [MIB, 9 * MIB]);
    assert_eq!(names(&disk).unwrap(), ["c", "b", "d", "z"]);
}

#[test]
fn a_store_or_other_data_gives_way_to_slices_only_by_force_and_never_to_a_removal() {
    let [store, other] = [(); 2].map(|()| Disk::new(orderly()));
    Log::on(whole(&store)).core.close().unwrap();
    other.poke(Address(1024), b"a file system");
    for disk in [store, other] {
        let changes = changes_during(&disk, || {
            let made = slices::create(whole(&disk), &["a"], sized(2), options());
            assert_eq!(refusal(made), SliceError::DeviceNotBlank);
            assert_eq!(refusal(slices::remove_all(whole(&disk), forced())), SliceError::NotSliced);
            assert_eq!(refusal(slice(&disk, "a")), SliceError::NotSliced);
            // What cannot be done destroys nothing, even by force.
            refusal(slices::create(whole(&disk), &["a"], sized(16), forced()));
        });
        assert_eq!(changes, []);
        slices::create(whole(&disk), &["a"], sized(2), forced()).unwrap();
        fill(&disk, "a");
    }
}

#[test]
fn a_slice_is_removed_only_by_force_if_it_holds_a_store_and_never_while_it_is_open() {
    let disk = sliced(orderly());
    fill(&disk, "b");
    let changes = changes_during(&disk, || {
        let not_blank = SliceError::NotBlank("b".into());
        assert_eq!(refusal(slices::remove(whole(&disk), "b", options())), not_blank);
        assert_eq!(refusal(slices::remove_all(whole(&disk), options())), not_blank);
        let missing = slices::remove(whole(&disk), "c", forced());
        assert_eq!(refusal(missing), SliceError::NotFound("c".into()));

        // A queue that was added keeps the slice open.
        let _open = slice(&disk, "b").unwrap().add_queue().unwrap();
        assert_locked(slice(&disk, "b"));
        assert_locked(slices::remove(whole(&disk), "b", forced()));
        assert_locked(slices::remove_all(whole(&disk), forced()));
    });
    assert_eq!(changes, []);
    let _open = slice(&disk, "b").unwrap();
    slices::remove(whole(&disk), "a", options()).unwrap();
    slices::create(whole(&disk), &["c"], sized(2), options()).unwrap();
    assert_eq!(names(&disk).unwrap(), ["c", "b"]);
}

#[test]
fn a_slice_stays_locked_while_a_write_of_its_last_owner_can_land() {
    let disk = sliced(orderly());
    let (keeper, mut log) = (whole(&disk), Log::in_slice(&disk, "a"));
    disk.inject(|_| Some(barelog_nvme::sim::Fault::Stall(3600 * crate::rig::SECOND)));
    assert!(log.store(b"late").unwrap_err().is_unknown());
    drop(log);
    disk.heal();
    assert_locked(slices::open(&keeper, "a"));
    assert_locked(slices::remove(whole(&disk), "a", forced()));
    fill(&disk, "b");
}
