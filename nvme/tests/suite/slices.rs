//! Slices on files and on the model of a controller, and the bytes of their table.

use std::fs::File;
use std::thread;

use barelog_nvme::slice::{COPY_LENGTH, Copies, Found, Layout, Table};
use barelog_nvme::*;

use crate::conformance::{Target, assert_steady_state_allocates_nothing, run_all};
use crate::model::{DO_NOT_RETRY, FLUSH, Fault, Model, WRITE};
use crate::support::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const WRITE_FAULT: Fault = Fault::Fail(DO_NOT_RETRY | 0x280);
/// The first copy of the table that [`golden_table`] gives, as the first release with slices wrote it.
const GOLDEN: &[u8] = include_bytes!("slice-table-1.bin");

/// Gives the device a slice of `size` bytes for each name.
pub(crate) fn divide(device: &Locator, names: &[&str], size: usize) -> Vec<Locator> {
    let mut queue = open(device, &DeviceOptions::default()).unwrap();
    let slices = Layout::default().size(size as u64).place(names, &[], queue.geometry().size);
    Copies::read(&mut queue).unwrap().publish(&mut queue, slices.unwrap()).unwrap();
    names.iter().map(|name| device.slice(name).unwrap()).collect()
}

fn opened(locator: &Locator) -> Device {
    open(locator, &DeviceOptions::default()).unwrap().into()
}

#[track_caller]
fn assert_locked(locator: &Locator) {
    let refused = open(locator, &DeviceOptions::default());
    assert!(matches!(refused, Err(OpenError::Locked(_))), "{refused:?}");
}

#[test]
fn a_slice_of_a_file_passes_the_conformance_checks_and_spares_its_neighbours() {
    let folder = scratch();
    let path = folder.path().join("device");
    File::create_new(&path).unwrap().set_len((MIB + 3 * DEVICE_SIZE) as u64).unwrap();
    let slices = divide(&Locator::Path(path), &NAMES[..3], DEVICE_SIZE);
    let mut neighbours = [(opened(&slices[0]), DEVICE_SIZE - MIB), (opened(&slices[2]), 0)];
    for (device, at) in &mut neighbours {
        device.write_and_prove(*at, &pattern(9, MIB)).unwrap();
    }
    let target = Target::At(slices[1].clone(), IoMode::Auto);
    run_all(&target);
    assert_steady_state_allocates_nothing(&target);
    neighbours.iter_mut().for_each(|(device, at)| device.assert_holds(*at, &pattern(9, MIB)));
}

#[test]
fn a_slice_of_a_namespace_passes_the_conformance_checks() {
    let model = Model::new(|config| config.namespaces[0].blocks *= 2);
    let slices = divide(&model.locator(1), &["a"], DEVICE_SIZE);
    run_all(&Target::At(slices[0].clone(), IoMode::Auto));
}

#[test]
fn threads_open_the_slices_of_one_controller_at_once_with_one_queue_pair_each() {
    let model = Model::new(|config| config.queue_pairs = 4);
    let slices = divide(&model.locator(1), &NAMES, 4 * MIB);
    let enables = model.seen().enables;
    let open_and_write = |(seed, slice)| {
        let mut device = opened(slice);
        device.write_and_prove(0, &pattern(seed, BLOCK)).unwrap();
        device
    };
    let devices: Vec<_> = thread::scope(|scope| {
        let threads = (0..).zip(&slices).map(|each| scope.spawn(move || open_and_write(each)));
        Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(model.lock().queue_pairs(), 4);
    assert_eq!(model.seen().enables, enables + 1);
    assert_eq!(model.seen().count(FLUSH), 0);
    for seed in 0..4 {
        let block = (1 + 4 * seed) * MIB as u64 / 512;
        assert_eq!(model.lock().durable(1, block), Some(&pattern(seed, BLOCK)[..512]));
    }

    assert_locked(&slices[2]);
    assert_locked(&model.locator(1));
    drop(devices);
    let _whole = model.open(1);
    assert_locked(&slices[0]);
}

#[test]
fn a_failed_write_on_one_slice_spares_the_others_and_voids_a_namespace_that_uses_the_cache() {
    let model = Model::new(|_| {});
    let slices = divide(&model.locator(1), &NAMES[..2], 4 * MIB);
    let (mut failing, mut others) = (opened(&slices[0]), [opened(&slices[1]), model.open(2)]);
    let barriers = others.each_mut().map(|device| {
        let command = device.writing(0, &[1; BLOCK]);
        let barrier = device.guarded(command);
        device.drain();
        barrier
    });
    model.inject(WRITE, &[WRITE_FAULT]);
    let error = failing.write_and_prove(BLOCK, &[1; BLOCK]).unwrap_err();
    assert_eq!((error.extent, error.device()), (extent(BLOCK, BLOCK), Some(slices[0].to_string())));

    let [of_slice, of_namespace] = barriers;
    others[0].queue.wait_for_proof(of_slice).unwrap();
    assert_eq!(others[1].queue.wait_for_proof(of_namespace).unwrap_err().status, Status::Voided);
}

#[test]
fn slices_of_a_file_that_are_opened_apart_wait_for_each_others_flushes() {
    let folder = scratch();
    let slices = divide(&Locator::Path(image(&folder, "device")), &NAMES[..2], 4 * MIB);
    let (mut first, mut second) = (opened(&slices[0]), opened(&slices[1]));
    assert!(first.queue.geometry().volatile_cache, "this test needs the build folder on a disk");
    first.queue.submit(Command::flush());
    // The flush counts as in flight until this turn ends.
    let mut turn = first.queue.begin_turn().unwrap();
    turn.run(std::time::Duration::ZERO);

    let command = second.writing(0, &[1; BLOCK]).durable();
    let barrier = second.guarded(command);
    second.drain();
    let Verdict::Pending(barrier) = second.queue.prove(barrier) else { panic!("it did not wait") };
    first.queue.end_turn(turn);
    first.drain();
    second.queue.wait_for_proof(barrier).unwrap();
}

fn golden_table() -> Table {
    let first = Layout::default().size(2 << 20).place(&["a"], &[], u64::MAX).unwrap();
    let far = Layout::default().size(3 << 40).start(1 << 40);
    let slices = far.place(&["Name_of-32.bytes0123456789abcdef"], &first, u64::MAX).unwrap();
    Table { sequence: 7, slices }
}

fn padded(bytes: &[u8]) -> Vec<u8> {
    [bytes, &vec![0; COPY_LENGTH - bytes.len()]].concat()
}

#[test]
fn the_golden_table_is_read_and_written_as_it_was_released() {
    assert_eq!(Table::decode(Address(0), &padded(GOLDEN)), Found::Valid(golden_table()));
    let mut written = vec![0xff; COPY_LENGTH];
    golden_table().encode(Address(0), &mut written);
    assert!(written == padded(GOLDEN));
    assert_eq!(Table::decode(Address(COPY_LENGTH as u64), &written), Found::Damaged);
}

#[test]
fn a_table_with_the_last_sequence_can_still_be_changed() {
    let folder = scratch();
    let path = folder.path().join("device");
    for sequence in [(1 << 62) - 2, (1 << 62) - 1] {
        let mut bytes = vec![0; MIB];
        for (index, copy) in bytes.chunks_mut(COPY_LENGTH).take(2).enumerate() {
            Table { sequence, slices: vec![] }.encode(Address((index * COPY_LENGTH) as u64), copy);
        }
        std::fs::write(&path, bytes).unwrap();
        let mut queue = open(&Locator::Path(path.clone()), &DeviceOptions::default()).unwrap();
        Copies::read(&mut queue).unwrap().publish(&mut queue, golden_table().slices).unwrap();
        let copies = Copies::read(&mut queue).unwrap();
        assert_eq!(copies.slices().unwrap(), golden_table().slices);
        assert!(copies.agree());
    }
}

#[test]
fn release_0_1_takes_a_table_for_the_superblock_of_a_newer_format() {
    // The steps of that release's `Superblock::decode`.
    let number = |at: usize| u64::from_le_bytes(GOLDEN[at..][..8].try_into().unwrap());
    assert!(GOLDEN.starts_with(b"barelog\0"));
    assert_eq!(number(8) as u32, Salt(number(24)).checksum(Address(0), 0, &GOLDEN[12..4096]));
    assert_ne!(number(16) as u32, 0, "no feature keeps it from reading the store");
}

#[test]
fn no_bytes_make_the_parser_panic_or_accept_slices_that_overlap() {
    let mut counts = [0; 4];
    for seed in 0..3000 {
        let (mut random, mut copy) = (fastrand::Rng::with_seed(seed), padded(GOLDEN));
        for _ in 0..random.usize(1..4) {
            let at = [random.usize(..64), 4096 + random.usize(..96), random.usize(..COPY_LENGTH)];
            let at = at[random.usize(..5) % 3];
            copy[at] = [0, 0xff, b'a', random.u8(..), copy[at] ^ 0x10][random.usize(..5)];
        }
        if random.u8(..8) == 0 {
            // The second entry takes the first one's name, start or both.
            let field = [0..32, 32..40, 0..48][random.usize(..3)].clone();
            copy.copy_within(4096 + field.start..4096 + field.end, 4096 + 48 + field.start);
        }
        let raw = Table::decode(Address(0), &copy);
        assert!(matches!(raw, Found::Damaged | Found::Foreign) || copy == padded(GOLDEN), "{seed}");

        // With the checksums corrected, the bytes reach the checks behind them.
        let entries = crc32c::crc32c(&copy[4096..]);
        copy[56..60].copy_from_slice(&entries.to_le_bytes());
        let salt = Salt(u64::from_le_bytes(copy[24..32].try_into().unwrap()));
        let header = salt.checksum(Address(0), 0, &copy[12..4096]);
        copy[8..12].copy_from_slice(&header.to_le_bytes());
        let cut = Table::decode(Address(0), &copy[..random.usize(..COPY_LENGTH)]);
        assert!(matches!(cut, Found::Damaged | Found::Foreign), "{seed}");
        let kind = match Table::decode(Address(0), &copy) {
            Found::Valid(table) => {
                // Each slice is one that could have been made beside those before it.
                let rebuilt = table.slices.iter().try_fold(Vec::new(), |old, slice| {
                    let layout = Layout::default().start(slice.start).size(slice.size);
                    layout.place(&[&slice.name], &old, u64::MAX)
                });
                assert_eq!(rebuilt, Ok(table.slices), "{seed}");
                0
            }
            Found::Newer(_) => 1,
            Found::Damaged => 2,
            Found::Foreign => 3,
        };
        counts[kind] += 1;
    }
    assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
}
