//! A program that names every public item of release 0.1, with its type. It must go on compiling.

#![expect(dead_code, reason = "it is compiled, and not run")]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use barelog_client::*;

/// Callers spawn these futures.
fn gives<T>(_: impl Future<Output = Result<T>> + Send) {}

fn is_shared<T: Clone + Debug + Send + Sync + 'static>(_: &T) {}

fn calls(time: Duration) -> Result<()> {
    let options = Options::default().token("").ca("").deadline(time);
    let options: Options = options.attempt_timeout(time).connect_timeout(time);
    is_shared(&options);
    let client: Client = Client::new("", options)?.with_deadline(time);
    is_shared(&client);
    gives::<()>(client.ping());
    gives::<Status>(client.status());
    gives::<Members>(client.members());
    gives::<Members>(client.add_member(1_u64, ""));
    gives::<Members>(client.remove_member(1_u64));

    let log: Partition = client.partition("")?;
    is_shared(&log);
    let _: (&str, usize) = (log.name(), MAX_BATCH_RECORDS);
    gives::<u64>(log.append(""));
    gives::<Range<u64>>(log.append_many(&[""]));
    gives::<Range<u64>>(log.append_at(0_u64, &[vec![0]]));
    gives::<Option<Bytes>>(log.get(0_u64));
    for fetch in [Fetch::default(), Fetch::first(), Fetch::from(0), Fetch::since(SystemTime::now())]
    {
        gives::<Fetched>(log.fetch(fetch.count(1_u64).max_bytes(1_u64).wait(time)));
    }
    gives::<PartitionInfo>(log.info());
    gives::<PartitionInfo>(log.create());
    gives::<PartitionInfo>(log.trim(0_u64));
    gives::<()>(log.delete());
    gives::<Option<u64>>(log.position(""));
    gives::<BTreeMap<String, u64>>(log.positions());
    gives::<()>(log.set_position("", 0_u64));
    gives::<()>(log.remove_position(""));
    gives(async {
        client.close().await;
        Ok(())
    });
    Ok(())
}

fn fields(record: Record, got: Fetched, info: PartitionInfo, status: Status, all: Members) {
    let _: (u64, SystemTime, Bytes) = (record.offset, record.time, record.data);
    let _: (Vec<Record>, u64, u64) = (got.records, got.next_offset, got.end_offset);
    let _: (String, Option<u64>) = (info.name, info.primary);
    let _: Range<u64> = info.first_offset..info.next_offset;
    let _: (u64, Option<u64>, String) = (status.node, status.metadata_primary, status.backend);
    let _: (u32, Vec<PartitionInfo>) = (status.format_version, status.partitions);
    let (member, _): (Member, bool) = (all.members[0].clone(), all.settled);
    let _: (u64, String, Option<String>) = (member.node, member.address, member.store_id);
}

fn errors(error: Error) -> Box<dyn std::error::Error + Send + Sync> {
    use ErrorKind::*;
    let _: [ErrorKind; _] = [
        Invalid,
        Unreachable,
        Unavailable,
        Busy,
        NoAnswer,
        SessionGone,
        WrongOffset { next_offset: 0_u64 },
        OutOfRange { next_offset: 0_u64 },
        Trimmed { first_offset: 0_u64 },
        NoPartition,
        NoRecord,
        NoPosition,
        Conflict,
        Full,
        TooLarge,
        Damaged,
        Unauthorized,
        Tls,
        Protocol,
        Other,
    ];
    let _: (ErrorKind, bool) = (error.kind(), error.is_unknown());
    is_shared(&error);
    error.into()
}
