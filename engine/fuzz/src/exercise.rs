//! Does to a store all that a user can, whatever it holds.

use std::task::Poll;
use std::time::Duration;

use barelog::polled::{Core, Cursor};
use barelog::{Batch, Error, Result, Retention, verify};
use barelog_nvme::sim::Disk;

use crate::specimen::{lenient_retention, options};

/// Nothing may panic or hang. A store that `verify` passes must also stay sound: a writable open
/// finds the same records, and leaves a store that passes again. Returns whether it was sound.
pub(crate) fn exercise(disk: &Disk) -> bool {
    let queue = || disk.open().expect("the last open has ended");
    let is_sound = || {
        let found = verify(queue(), options(1), |_| {});
        found.map(|found| (found.damage.iter().all(|damage| damage.redundant), found.records))
    };
    let Ok((sound, records)) = is_sound() else { return false };
    let beside = disk.open_beside_writer().expect("it takes no lock");
    match Core::open(beside, options(2).read_only(true)) {
        Ok(mut core) => {
            let read = read_all(&mut core, Cursor::reverse);
            assert!(!sound || read == records, "{read} records are read in reverse of {records}");
        }
        Err(error) => assert!(!sound, "{error}"),
    }
    match Core::open(queue(), options(2)) {
        Ok(mut core) => {
            let is_lenient =
                |retention| [Retention::default(), lenient_retention()].contains(&retention);
            let may_drop = !core.info().partitions.iter().all(|it| {
                let partition = core.existing_partition(&it.name).expect("it is listed");
                core.retention(partition).is_ok_and(is_lenient)
            });
            let read = read_all(&mut core, |forwards| forwards);
            assert!(!sound || may_drop || read == records, "{read} records are read of {records}");
            let closed = change_all(&mut core).and_then(|()| core.close());
            assert!(!sound || closed.as_ref().err().is_none_or(is_limit), "{closed:?}");
        }
        Err(Error::ReadOnlyFormat { .. }) => {}
        Err(error) => assert!(!sound || is_limit(&error), "{error}"),
    }
    let after = is_sound();
    assert!(!sound || matches!(after, Ok((true, _))), "a sound store became {after:?}");
    sound
}

/// An input may fill the store past what admission would allow, or use up the offsets or a counter.
fn is_limit(error: &Error) -> bool {
    match error {
        Error::CheckpointFailed(cause) => is_limit(cause),
        Error::Unsuitable(why) => why.contains("used up"),
        _ => matches!(error, Error::Full | Error::Busy(_) | Error::TooLarge { .. }),
    }
}

fn read_all(core: &mut Core, direction: fn(Cursor) -> Cursor) -> u64 {
    let mut count = 0;
    for info in core.info().partitions {
        let partition = core.existing_partition(&info.name).expect("it is listed");
        let mut cursor = direction(Cursor::new(partition, ..));
        loop {
            match core.read(&mut cursor) {
                Poll::Pending => core.wait(Duration::MAX),
                Poll::Ready(Some(Ok(record))) => {
                    std::hint::black_box(record.timestamp());
                    count += 1;
                }
                Poll::Ready(Some(Err(Error::Damaged(_)))) => {}
                Poll::Ready(_) => break,
            }
        }
    }
    count
}

/// Has the next checkpoint carry each tail forward and narrow each segment, and then compacts.
fn change_all(core: &mut Core) -> Result<()> {
    core.partition("another")?;
    for info in core.info().partitions {
        let writer = core.writer(core.existing_partition(&info.name)?)?;
        let mut batch = Batch::new();
        batch.trim(writer, info.first_offset + 1).append(writer, b"more");
        let token = core.submit(batch.set_metadata(writer, b"key", b"value"))?;
        core.wait_for(&token)?;
    }
    let token = core.compact()?;
    core.wait_for(&token)
}
