//! What a log keeps in its partition beside the entries, and how values become bytes.

use std::io;

use barelog::Partition;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Keys of the partition's metadata.
pub(crate) const FORMAT: &[u8] = b"raft/format";
pub(crate) const VOTE: &[u8] = b"raft/vote";
pub(crate) const PURGED: &[u8] = b"raft/purged";

pub(crate) const FORMAT_VERSION: u32 = 1;

/// The key under which a value of the caller's is kept.
pub(crate) fn users_key(key: &str) -> Vec<u8> {
    format!("user/{key}").into()
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_allocvec(value).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        let text = format!("the log holds a value of another type or version: {error}");
        io::Error::new(io::ErrorKind::InvalidData, text)
    })
}

pub(crate) fn load<T: DeserializeOwned>(
    partition: &Partition,
    key: &[u8],
) -> io::Result<Option<T>> {
    partition.metadata(key).map_err(io::Error::other)?.map(|bytes| decode(&bytes)).transpose()
}
