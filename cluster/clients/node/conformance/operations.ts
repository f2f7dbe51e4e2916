import assert from "node:assert";
import {
  type CallOptions,
  Client,
  type Consumer,
  type LogRecord,
  type Partition,
  type PartitionEntry,
} from "../src/index.js";
import { type Arguments, big, bytes } from "./arguments.js";
import { Production } from "./production.js";

const PAGE = 1000;

type Operation = (call: Arguments, options: CallOptions & { signal: AbortSignal }) => unknown;

const current: { client?: Client; production?: Production; consumer?: Consumer } = {};

const client = (): Client => current.client ?? assert.fail("no client is open");
const production = (): Production => current.production ?? assert.fail("no producer is open");
const consumer = (): Consumer => current.consumer ?? assert.fail("no consumer is open");
const partition = (call: Arguments): Partition =>
  client().partition(call.partition, { id: call.partition_id });

/** Translates each call of the suite into one of the client. */
export const operations: Record<string, Operation> = {
  open(call) {
    current.client = new Client(call.roster, {
      token: call.token,
      ca: call.ca,
      deadlineMs: call.deadline_ms,
      attemptTimeoutMs: call.attempt_timeout_ms,
      connectTimeoutMs: call.connect_timeout_ms,
    });
  },
  close: () => client().close(),

  append: (call, options) => partition(call).append(bytes(call.record), options),
  append_many: (call, options) =>
    partition(call).appendMany(call.records.map(bytes), {
      ...options,
      expectedOffset: big(call.expected_offset),
    }),
  import(call, options) {
    const records = call.records as { time: string; data: string }[];
    const timed = records.map(({ time, data }) => ({ time: BigInt(time), data: bytes(data) }));
    return partition(call).import(BigInt(call.offset), timed, options);
  },
  get: (call, options) => partition(call).get(BigInt(call.offset), options),
  fetch: (call, options) =>
    partition(call).fetch({
      ...options,
      from: big(call.from),
      since: big(call.since),
      count: call.count,
      maxBytes: call.max_bytes === undefined ? undefined : Number(call.max_bytes),
      waitMs: call.wait_ms,
    }),

  info: (call, options) => partition(call).info(options),
  create: (call, options) => partition(call).create(options),
  trim: (call, options) => partition(call).trim(BigInt(call.before), options),
  delete: (call, options) => partition(call).delete(options),
  async details(call, options) {
    const { id, firstOffset, nextOffset, policy, positions } = await partition(call).details(options);
    return { id, firstOffset, nextOffset, policy, positions };
  },
  set_policy: (call, options) =>
    partition(call).setPolicy(
      { maxAgeMs: big(call.max_age_ms), maxBytes: big(call.max_bytes), compression: call.compression },
      options,
    ),

  position: (call, options) => partition(call).position(call.consumer, options),
  positions: (call, options) => partition(call).positions(options),
  set_position(call, options) {
    const expectedPosition = call.expected === "none" ? "none" : big(call.expected);
    return partition(call).setPosition(call.consumer, BigInt(call.offset), { ...options, expectedPosition });
  },
  remove_position: (call, options) => partition(call).removePosition(call.consumer, options),

  ping: (_, options) => client().cluster.ping(options),
  status: (_, options) => client().cluster.status(options),
  overview: (_, options) => client().cluster.overview(options),
  members: (_, options) => client().cluster.members(options),
  async list({ after }, options) {
    const partitions: PartitionEntry[] = [];
    for await (const entry of client().cluster.partitions({ ...options, after })) {
      if (partitions.length === PAGE) return { partitions, next: partitions.at(-1)?.name };
      partitions.push(entry);
    }
    return { partitions, next: null };
  },
  add_member: ({ node, address }, options) => client().cluster.addMember(BigInt(node), address, options),
  remove_member: ({ node, force }, options) =>
    client().cluster.removeMember(BigInt(node), { ...options, force }),
  set_draining: ({ node, drains }, options) => client().cluster.setDraining(BigInt(node), drains, options),
  set_replicas: ({ replicas }, options) => client().cluster.setReplicas(replicas, options),
  adopt_version: ({ version }, options) => client().cluster.adoptVersion(version, options),

  producer(call, options) {
    current.production = new Production(
      partition(call).producer({ ...options, bufferBytes: call.buffer_bytes }),
    );
  },
  produce: ({ count, size }, { signal }) => production().produce(count, size, signal),
  outcomes: () => production().outcomes(),
  flush: (_, options) => production().producer.flush(options),
  close_producer: (_, options) => production().producer.close(options),

  async consumer(call, options) {
    await current.consumer?.close();
    const from = call.end ? "end" : big(call.from);
    current.consumer = await partition(call).consumer({
      ...options,
      name: call.name,
      from,
      since: big(call.since),
    });
  },
  async consume({ count }, { signal }) {
    let records: LogRecord[] = [];
    while (records.length < count) {
      const more = await consumer().read({ count: count - records.length, signal });
      if (more.length === 0) break;
      records = records.concat(more);
    }
    return records;
  },
  consumer_position: () => consumer().position,
  commit: (_, options) => consumer().commit(options),
  close_consumer: () => consumer().close(),
};
