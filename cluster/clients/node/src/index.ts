/// <reference types="node" preserve="true" />

export { Client, type PartitionOptions } from "./client.js";
export type { Cluster, ListOptions, RemoveMemberOptions } from "./cluster.js";
export type { Consumer, ConsumerOptions, ReadOptions } from "./consumer/consumer.js";
export { BarelogError, type ErrorCode, type Outcome } from "./errors.js";
export type { FetchOptions } from "./fetch.js";
export type { AbortOptions, CallOptions, ClientOptions } from "./options.js";
export type { AppendOptions, Partition, SetPositionOptions } from "./partition.js";
export type { Producer, ProducerOptions } from "./producer/producer.js";
export type { Receipt } from "./producer/receipt.js";
export type { Fetched, LogRecord, RecordData, TimedRecord } from "./records.js";
export type {
  Member,
  Members,
  Move,
  NodeOverview,
  Overview,
  PartitionDetails,
  PartitionEntry,
  PartitionInfo,
  Policy,
  Status,
  UnderReplicated,
} from "./reports.js";
