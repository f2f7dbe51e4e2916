//! A client of `barelog-server`, on tokio.
//!
//! It finds each partition's primary, follows it through failovers, and stores an append at most
//! once however often it has to send it. `docs/clients.md` gives the rules.
//!
//! ```no_run
//! use barelog_client::{Client, Fetch, Options};
//!
//! # async fn example() -> barelog_client::Result<()> {
//! let client = Client::new("http://127.0.0.1:7401,127.0.0.1:7402", Options::default())?;
//! let orders = client.partition("orders")?;
//! match orders.append("one espresso").await {
//!     Ok(offset) => println!("a quorum has it at {offset}"),
//!     Err(error) if error.is_unknown() => println!("stored once or not at all: {error}"),
//!     Err(error) => println!("not stored, and never will be: {error}"),
//! }
//! for record in orders.fetch(Fetch::first()).await?.records {
//!     println!("{} {:?}", record.offset, record.data);
//! }
//! client.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! Any call may be cancelled by dropping its future. A cancelled write has an unknown outcome.

#![forbid(unsafe_code)]

mod append;
mod call;
mod client;
mod connection;
mod consumer;
mod cork;
mod error;
mod fetched;
mod node;
mod options;
mod overview;
mod partition;
mod policy;
mod positions;
mod producer;
mod records;
mod reports;
mod roster;
mod router;
mod sessions;
mod sync;
mod target;
mod tls;

pub use bytes::Bytes;

pub use crate::client::Client;
pub use crate::consumer::{Consumer, ConsumerOptions, Start};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::fetched::{Fetched, Record};
pub use crate::options::Options;
pub use crate::overview::{Move, NodeOverview, Overview, UnderReplicated};
pub use crate::partition::Partition;
pub use crate::policy::{Compression, Policy};
pub use crate::producer::{Producer, ProducerOptions, Receipt};
pub use crate::records::{Fetch, MAX_BATCH_RECORDS};
pub use crate::reports::{Details, Listed, Listing, Member, Members, PartitionInfo, Status};
