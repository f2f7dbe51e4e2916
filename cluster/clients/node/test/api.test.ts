// Uses every public item. Later releases must keep this file compiling.

import assert from "node:assert/strict";
import { test } from "node:test";
import type * as api from "../src/index.js";
import { BarelogError, Client } from "../src/index.js";

type Maybe<T> = T | undefined;

const abort: api.AbortOptions = { signal: new AbortController().signal };
const call: api.CallOptions = { ...abort, deadlineMs: 1 };

function partitionCalls(partition: api.Partition): Promise<unknown>[] {
  const data: api.RecordData[] = ["text", Uint8Array.of(1)];
  const timed: api.TimedRecord[] = [
    { time: 1n, data: "" },
    { time: new Date(), data: Uint8Array.of() },
  ];
  const append: api.AppendOptions = { ...call, expectedOffset: 0n };
  const fetch: api.FetchOptions = { ...call, from: 0n, count: 1, maxBytes: 1, waitMs: 1 };
  const policy: api.Policy = { maxAgeMs: 1n, maxBytes: 1n, compression: "zstd" };
  const position: api.SetPositionOptions = { ...call, expectedPosition: "none" };
  const consumer: api.ConsumerOptions = { ...call, name: "c", from: "end" };
  return [
    partition.append("", append) satisfies Promise<bigint>,
    partition.appendMany(data, append) satisfies Promise<bigint>,
    partition.import(0n, timed, call) satisfies Promise<void>,
    partition.get(0n, call) satisfies Promise<Maybe<Buffer>>,
    partition.fetch(fetch).then(useFetched),
    partition.fetch({ since: new Date() }),
    partition.info(call).then(useInfo),
    partition.create(call).then(useInfo),
    partition.trim(0n, call).then(useInfo),
    partition.details(call).then(useDetails),
    partition.delete(call) satisfies Promise<void>,
    partition.setPolicy(policy, call) satisfies Promise<void>,
    partition.position("c", call) satisfies Promise<Maybe<bigint>>,
    partition.positions(call) satisfies Promise<Map<string, bigint>>,
    partition.setPosition("c", 0n, position) satisfies Promise<void>,
    partition.setPosition("c", 0n, { expectedPosition: 0n }),
    partition.removePosition("c", call) satisfies Promise<void>,
    partition.consumer(consumer).then(useConsumer),
    partition.consumer({ from: 0n }),
    partition.consumer({ since: 0n }),
    useProducer(partition.producer({ ...call, bufferBytes: 1 } satisfies api.ProducerOptions)),
  ];
}

function clusterCalls(cluster: api.Cluster): Promise<unknown>[] {
  const entries: AsyncIterable<api.PartitionEntry & { name: string; id: string }> = cluster.partitions({
    ...call,
    after: "a",
  } satisfies api.ListOptions);
  return [
    entries[Symbol.asyncIterator]().next(),
    cluster.ping(call) satisfies Promise<void>,
    cluster.status(call).then(useStatus),
    cluster.overview(call).then(useOverview),
    cluster.members(call).then(useMembers),
    cluster.addMember(1n, "a:1", call).then(useMembers),
    cluster.removeMember(1n, { ...call, force: true } satisfies api.RemoveMemberOptions).then(useMembers),
    cluster.setDraining(1n, true, call) satisfies Promise<void>,
    cluster.setReplicas(3, call) satisfies Promise<void>,
    cluster.adoptVersion(2, call) satisfies Promise<void>,
  ];
}

async function useProducer(producer: api.Producer): Promise<bigint> {
  const receipt: api.Receipt = await producer.send("", abort);
  await producer.flush(abort);
  await producer.close(abort);
  producer satisfies AsyncDisposable;
  return receipt.offset();
}

async function useConsumer(consumer: api.Consumer): Promise<bigint> {
  consumer satisfies AsyncIterable<api.LogRecord> & AsyncDisposable;
  (await consumer.read({ ...abort, count: 1 } satisfies api.ReadOptions)) satisfies api.LogRecord[];
  await consumer.commit(call);
  await consumer.close();
  return consumer.position;
}

function useFetched(fetched: api.Fetched): void {
  fetched satisfies { records: api.LogRecord[]; nextOffset: bigint; endOffset: bigint };
  fetched.records satisfies { offset: bigint; time: bigint; data: Buffer }[];
}

function useInfo(info: api.PartitionInfo): void {
  info satisfies { name: string; primary: Maybe<bigint>; firstOffset: bigint; nextOffset: bigint };
}

function useDetails(details: api.PartitionDetails): void {
  details satisfies api.PartitionInfo & { id: string; policy: api.Policy; positions: Map<string, bigint> };
}

function useStatus(status: api.Status): void {
  status satisfies { node: bigint; metadataPrimary: Maybe<bigint>; backend: string; formatVersion: number };
  status.partitions satisfies api.PartitionInfo[];
}

function useMembers(members: api.Members): void {
  members satisfies { members: api.Member[]; settled: boolean };
  members.members satisfies { node: bigint; address: string; storeId: Maybe<string> }[];
}

function useOverview(overview: api.Overview): void {
  overview satisfies { replicas: Maybe<number>; partitions: number; metadataPrimary: Maybe<bigint> };
  overview satisfies { canStopOne: boolean; settled: boolean; plannedMoves: number };
  overview satisfies { unavailable: string[]; warnings: string[] };
  overview satisfies { nodes: api.NodeOverview[]; underReplicated: api.UnderReplicated[]; moves: api.Move[] };
  overview.nodes satisfies {
    node: bigint;
    address: string;
    zone: Maybe<string>;
    state: string;
    duty: string;
  }[];
  overview.nodes satisfies { votesOnMetadata: boolean; replicas: number; primaries: number }[];
  overview.nodes satisfies { usedBytes: Maybe<bigint>; roomBytes: Maybe<bigint>; canStop: boolean }[];
  overview.underReplicated satisfies { name: string; inSync: bigint[]; wanted: number }[];
  overview.moves satisfies { name: string; from: bigint[]; to: bigint[]; percent: number }[];
}

function isClosedError(error: unknown): boolean {
  assert.ok(error instanceof BarelogError);
  [error.nextOffset, error.firstOffset, error.position, error.lostUntil] satisfies Maybe<bigint>[];
  ["not_stored", "unknown"] satisfies api.Outcome[];
  ["invalid", "cancelled", "closed", "unreachable", "unavailable", "busy"] satisfies api.ErrorCode[];
  [
    "no_answer",
    "session_gone",
    "wrong_offset",
    "wrong_position",
    "wrong_partition",
  ] satisfies api.ErrorCode[];
  [
    "out_of_range",
    "trimmed",
    "no_partition",
    "no_record",
    "no_position",
    "conflict",
  ] satisfies api.ErrorCode[];
  ["full", "too_large", "damaged", "unauthorized", "tls", "protocol", "other"] satisfies api.ErrorCode[];
  return error.code === "closed" && error.outcome === "not_stored";
}

test("every call takes its documented arguments, and a closed client refuses it", async () => {
  const options: api.ClientOptions = { token: "t", deadlineMs: 1, attemptTimeoutMs: 1, connectTimeoutMs: 1 };
  [{ ca: "" }, { ca: Uint8Array.of() }] satisfies api.ClientOptions[];
  const client = new Client("http://127.0.0.1:1", options) satisfies AsyncDisposable;
  await client.close();

  const partition = client.partition("p", { id: "i" } satisfies api.PartitionOptions);
  assert.equal(partition.name, "p");
  const calls = [...partitionCalls(partition), ...clusterCalls(client.cluster)];
  await Promise.all(calls.map((made) => assert.rejects(made, isClosedError)));
});
