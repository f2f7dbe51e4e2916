//! A program that names every public item that release 0.2 added, with its type. It must go on
//! compiling.

#![expect(dead_code, reason = "it is compiled, and not run")]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use barelog_client::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! fields {
    ($owner:ty: $($name:ident: $kind:ty),*) => { $(let _: fn($owner) -> $kind = |it| it.$name;)* };
}

macro_rules! traits {
    ($($owner:ty),*: [$($bound:tt)*]) => {{
        const fn has<T: $($bound)*>() {}
        $(has::<$owner>();)*
    }};
}

/// Callers spawn these futures.
fn gives<T>(_: impl Future<Output = Result<T>> + Send) {}

fn calls(client: &Client, log: &Partition, time: SystemTime) {
    gives::<Overview>(client.overview());
    gives::<Listing>(client.list(Some("")));
    gives::<Members>(client.remove_member_by_force(1_u64));
    gives::<()>(client.set_draining(1_u64, true));
    gives::<()>(client.set_replicas(3_u64));
    gives::<()>(client.adopt_version(2_u32));

    let _: fn(&Partition, &str) -> Partition = Partition::with_id;
    gives::<Details>(log.details());
    gives::<()>(log.set_policy(Policy::default()));
    gives::<()>(log.set_position_if("", Some(0_u64), 1_u64));
    gives::<()>(log.import(0_u64, &[(time, "")]));
    gives::<()>(log.import(0_u64, &[(time, vec![0_u8])]));
}

fn produces(mut producer: Producer) {
    let _: fn(&Partition, ProducerOptions) -> Producer = Partition::producer;
    let _: fn(ProducerOptions, usize) -> ProducerOptions = ProducerOptions::buffer_bytes;
    gives::<Receipt>(producer.send(""));
    gives::<Receipt>(producer.send(vec![0_u8]));
    gives::<()>(producer.flush());
    gives::<()>(producer.close());
    traits!(ProducerOptions: [Copy + Default]);
    traits!(Receipt: [Clone + Future<Output = Result<u64>>]);
    traits!(Producer, ProducerOptions, Receipt: [Debug + Send + Sync + Unpin + 'static]);
}

fn consumes(log: &Partition, consumer: &mut Consumer, time: SystemTime) {
    let _: [Start; 4] = [Start::First, Start::Offset(0_u64), Start::Since(time), Start::End];
    let _: fn(ConsumerOptions, Start) -> ConsumerOptions = ConsumerOptions::start;
    let _: fn(&Consumer) -> u64 = Consumer::position;
    gives::<Consumer>(log.consumer(ConsumerOptions::default().name("").name(String::new())));
    gives::<Record>(consumer.next());
    gives::<Vec<Record>>(consumer.next_batch());
    gives::<()>(consumer.commit());
    traits!(Start: [Copy + Default + Eq]);
    traits!(ConsumerOptions: [Clone + Default]);
    traits!(Consumer, ConsumerOptions, Start: [Debug + Send + Sync + Unpin + 'static]);
}

// Policies.
const _: () = {
    let _: fn(Policy, Duration) -> Policy = Policy::max_age;
    let _: fn(Policy, u64) -> Policy = Policy::max_bytes;
    let _: fn(Policy, Compression) -> Policy = Policy::compression;
    fields!(Policy: max_age: Option<Duration>, max_bytes: Option<u64>, compression: Compression);
    let _: [Compression; 4] =
        [Compression::None, Compression::Lz4, Compression::Zstd, Compression::Other];
    traits!(Policy, Compression: [Copy + Debug + Default + Eq + Send + Sync + Unpin + 'static]);
    traits!(Policy, Compression: [Serialize + DeserializeOwned]);
};

// Reports on partitions.
const _: () = {
    fields!(Details: id: String, first_offset: u64, next_offset: u64, policy: Policy);
    fields!(Details: positions: BTreeMap<String, u64>);
    fields!(Listing: partitions: Vec<Listed>, next: Option<String>);
    fields!(Listed: name: String, id: String);
    traits!(Details, Listing, Listed: [Clone + Debug + Eq + Send + Sync + Unpin + 'static]);
    traits!(Details, Listing, Listed: [DeserializeOwned]);
};

// Reports on the cluster.
const _: () = {
    fields!(Overview: replicas: Option<u64>, partitions: u64, metadata_primary: Option<u64>);
    fields!(Overview: can_stop_one: bool, settled: bool, nodes: Vec<NodeOverview>);
    fields!(Overview: unavailable: Vec<String>, under_replicated: Vec<UnderReplicated>);
    fields!(Overview: moves: Vec<Move>, planned_moves: u64, warnings: Vec<String>);
    fields!(NodeOverview: node: u64, address: String, zone: Option<String>, state: String);
    fields!(NodeOverview: duty: String, votes_on_metadata: bool, replicas: u64, primaries: u64);
    fields!(NodeOverview: used_bytes: Option<u64>, room_bytes: Option<u64>, can_stop: bool);
    fields!(UnderReplicated: name: String, in_sync: Vec<u64>, wanted: u64);
    fields!(Move: name: String, from: Vec<u64>, to: Vec<u64>, percent: u8);
    traits!(Overview, NodeOverview, UnderReplicated, Move: [Clone + Debug + Eq + Send + Sync]);
    traits!(Overview, NodeOverview, UnderReplicated, Move: [Serialize + DeserializeOwned]);
};

// Errors.
const _: () = {
    let _: fn(&Error) -> Option<u64> = Error::lost_until;
    let _: ErrorKind = ErrorKind::WrongPartition;
    let _: ErrorKind = ErrorKind::WrongPosition { position: Some(0_u64) };
};
