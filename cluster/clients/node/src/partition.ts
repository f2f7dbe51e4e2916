import { type Call, done, jsonContent, read, write } from "./call.js";
import { Consumer, type ConsumerOptions } from "./consumer/consumer.js";
import { hasCode } from "./errors.js";
import { type FetchOptions, fetchRange } from "./fetch.js";
import type { CallOptions } from "./options.js";
import type { SessionPool } from "./pool.js";
import { Producer, type ProducerOptions } from "./producer/producer.js";
import {
  encodeBatch,
  encodeImport,
  encodeRecord,
  type Fetched,
  RECORD_TYPE,
  RECORDS_TYPE,
  type RecordData,
  type TimedRecord,
} from "./records.js";
import {
  decodeDetails,
  decodeInfo,
  decodeOffset,
  decodePositions,
  type PartitionDetails,
  type PartitionInfo,
  type Policy,
} from "./reports.js";
import type { Target } from "./target.js";
import { checkUint64, ifGiven } from "./validate.js";

/** The options of an append. */
export interface AppendOptions extends CallOptions {
  /** Append only if the first record gets this offset, and otherwise fail with `wrong_offset`. */
  expectedOffset?: bigint | undefined;
}

/** The options of storing a position. */
export interface SetPositionOptions extends CallOptions {
  /** Store it only if this is the position now, or with `"none"`, if there is none. Otherwise fail with `wrong_position`. */
  expectedPosition?: bigint | "none" | undefined;
}

/** A handle on a partition, whether or not that exists. Reads see every write that was acknowledged before. */
export class Partition {
  readonly #sessions: SessionPool;
  readonly #target: Target;

  /** @internal */
  constructor(sessions: SessionPool) {
    this.#sessions = sessions;
    this.#target = sessions.target;
  }

  /** Its name. */
  get name(): string {
    return this.#target.name;
  }

  /**
   * Appends a record at most once, and gives its offset when a quorum has it durably. It makes the partition
   * if there is none. Appends that are in flight together are stored in any order; a producer keeps the order.
   */
  async append(record: RecordData, options?: AppendOptions): Promise<bigint> {
    return this.#append("/records", RECORD_TYPE, encodeRecord(record), options);
  }

  /** Appends one or more records, all or none, and gives the offset of the first. */
  async appendMany(records: readonly RecordData[], options?: AppendOptions): Promise<bigint> {
    return this.#append("/batches", RECORDS_TYPE, encodeBatch(records), options);
  }

  /**
   * Appends records with their own times, only if the first gets `offset`. The times must not decrease, and
   * must lie between the partition's last change and now. With no records, the next offset moves up to `offset`.
   */
  async import(offset: bigint, records: readonly TimedRecord[], options?: CallOptions): Promise<void> {
    const path = this.#target.path("/imports", { offset: checkUint64("offset", offset) });
    return this.#send(
      write("POST", path, done, { type: RECORDS_TYPE, bytes: encodeImport(records) }),
      options,
    );
  }

  /** The record at this offset, or `undefined` if there is none yet. */
  async get(offset: bigint, options?: CallOptions): Promise<Buffer | undefined> {
    const path = this.#target.path(`/records/${checkUint64("offset", offset)}`);
    return unless(
      "no_record",
      this.#send(
        read(path, (body) => body),
        options,
      ),
    );
  }

  /** Reads a run of records. */
  async fetch(options: FetchOptions = {}): Promise<Fetched> {
    return fetchRange(this.#target, options);
  }

  /** Makes a producer, which stores records in order with many in flight. It makes the partition if there is none. */
  producer(options: ProducerOptions = {}): Producer {
    return new Producer(this.#target, options);
  }

  /** Starts a consumer, which reads the partition in order and waits at its end. */
  async consumer(options: ConsumerOptions = {}): Promise<Consumer> {
    return Consumer.start(this.#target, options);
  }

  /** Its primary and offsets. */
  async info(options?: CallOptions): Promise<PartitionInfo> {
    return this.#send(read(this.#target.path(), decodeInfo), options);
  }

  /** Its id, offsets, policy and positions. */
  async details(options?: CallOptions): Promise<PartitionDetails> {
    return this.#send(read(this.#target.path("", { details: true }), decodeDetails), options);
  }

  /** Makes the partition if there is none. */
  async create(options?: CallOptions): Promise<PartitionInfo> {
    return this.#send(write("PUT", this.#target.path(), decodeInfo), options);
  }

  /** Drops the records before this offset, which is at most the next. */
  async trim(before: bigint, options?: CallOptions): Promise<PartitionInfo> {
    const content = jsonContent({ before: checkUint64("before", before) });
    return this.#send(write("POST", this.#target.path("/trim"), decodeInfo, content), options);
  }

  /** Deletes the partition. A new one of its name starts at offset 0. */
  async delete(options?: CallOptions): Promise<void> {
    return this.#send(write("DELETE", this.#target.path(), done), options);
  }

  /** Replaces its limits and its compression. It makes the partition if there is none. */
  async setPolicy({ maxAgeMs, maxBytes, compression }: Policy, options?: CallOptions): Promise<void> {
    const content = jsonContent({
      max_age_ms: ifGiven(checkUint64, "maxAgeMs", maxAgeMs),
      max_bytes: ifGiven(checkUint64, "maxBytes", maxBytes),
      compression,
    });
    return this.#send(write("PUT", this.#target.path("/policy"), done, content), options);
  }

  /** A consumer's position, or `undefined` if it has none. */
  async position(consumer: string, options?: CallOptions): Promise<bigint | undefined> {
    return unless(
      "no_position",
      this.#send(read(this.#target.positionPath(consumer), decodeOffset), options),
    );
  }

  /** Every consumer's position. */
  async positions(options?: CallOptions): Promise<Map<string, bigint>> {
    return this.#send(read(this.#target.path("/positions"), decodePositions), options);
  }

  /** Stores a consumer's position, which is at most the next offset. */
  async setPosition(consumer: string, offset: bigint, options?: SetPositionOptions): Promise<void> {
    const expected = options?.expectedPosition;
    const path = this.#target.positionPath(consumer, {
      expected_position: expected === "none" ? expected : ifGiven(checkUint64, "expectedPosition", expected),
    });
    return this.#send(
      write("PUT", path, done, jsonContent({ offset: checkUint64("offset", offset) })),
      options,
    );
  }

  /** Removes a consumer's position, if it has one. */
  async removePosition(consumer: string, options?: CallOptions): Promise<void> {
    await unless(
      "no_position",
      this.#send(write("DELETE", this.#target.positionPath(consumer), done), options),
    );
  }

  #append(route: string, type: string, bytes: Buffer, options: AppendOptions | undefined): Promise<bigint> {
    const path = this.#target.path(route, {
      expected_offset: ifGiven(checkUint64, "expectedOffset", options?.expectedOffset),
    });
    return this.#sessions.append({ path, content: { type, bytes } }, this.#target.router.deadline(options));
  }

  #send<T>(call: Call<T>, options: CallOptions | undefined): Promise<T> {
    return this.#target.send(call, this.#target.router.deadline(options));
  }
}

async function unless<T>(absent: "no_record" | "no_position", call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, absent) && error.outcome === "not_stored") return undefined;
    throw error;
  }
}
