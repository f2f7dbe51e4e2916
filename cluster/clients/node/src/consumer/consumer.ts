import { abortable, onAbort } from "../abort.js";
import { read } from "../call.js";
import { cancelled, invalid } from "../errors.js";
import { fetchRange } from "../fetch.js";
import type { AbortOptions, CallOptions } from "../options.js";
import { segment } from "../paths.js";
import type { LogRecord } from "../records.js";
import { decodeDetails } from "../reports.js";
import type { Target } from "../target.js";
import { checkCount, checkTime, checkUint64, ifGiven } from "../validate.js";
import { fetchPage } from "./pages.js";
import { StoredPosition } from "./position.js";

/** The settings of a {@link Consumer}. By default it begins with the first record that is kept. */
export interface ConsumerOptions {
  /** The name under which `commit` stores its position. If there is one already, it begins there in any case. */
  name?: string | undefined;
  /** The offset to begin at, or with `"end"`, the next record that is appended. */
  from?: bigint | "end" | undefined;
  /** In place of `from`: begin with the first record of this time or later, or else at the end. */
  since?: bigint | Date | undefined;
  /** How long its start and each commit may take, in place of the client's `deadlineMs`. */
  deadlineMs?: number | undefined;
  /** Ends the consumer, whose reads then fail with `cancelled`. It can still commit. */
  signal?: AbortSignal | undefined;
}

/** The options of a consumer's `read`. */
export interface ReadOptions extends AbortOptions {
  /** The most records to return. */
  count?: number | undefined;
}

/**
 * Gives a partition's records in order, each once, and waits at the end for more. It reads ahead, and waits
 * for as long as the cluster is away. It fails if its next record is trimmed or lost, or the partition is deleted.
 */
export class Consumer implements AsyncIterable<LogRecord>, AsyncDisposable {
  readonly #target: Target;
  readonly #stored: StoredPosition | undefined;
  readonly #deadlineMs: number | undefined;
  readonly #signal: AbortSignal | undefined;
  readonly #stop = new AbortController();
  readonly #unsubscribe: () => void;
  #page: LogRecord[] = [];
  #index = 0;
  #nextPage: Promise<LogRecord[]>;
  #position: bigint;
  #isClosed = false;

  /** @internal */
  static async start(partition: Target, options: ConsumerOptions): Promise<Consumer> {
    const { name, deadlineMs, signal } = options;
    const since = ifGiven(checkTime, "since", options.since);
    const wanted = options.from === "end" ? "end" : ifGiven(checkUint64, "from", options.from);
    if (wanted !== undefined && since !== undefined)
      throw invalid("from and since exclude each other; give one");
    if (name !== undefined) segment("consumer", name);

    const describe = read(partition.path("", { details: true }), decodeDetails);
    const details = await partition.send(describe, partition.router.deadline(options));
    const target = partition.withId(details.id);
    const confirmed = name === undefined ? undefined : details.positions.get(name);
    let from = confirmed ?? (wanted === "end" ? details.nextOffset : wanted);
    if (from === undefined && since !== undefined) {
      const { records, nextOffset } = await fetchRange(target, { since, count: 1, deadlineMs, signal });
      from = records[0]?.offset ?? nextOffset;
    }
    if (signal?.aborted) throw cancelled(signal);
    const stored = name === undefined ? undefined : new StoredPosition(target, name, confirmed);
    return new Consumer(target, stored, from, details.firstOffset, options);
  }

  private constructor(
    target: Target,
    stored: StoredPosition | undefined,
    from: bigint | undefined,
    firstOffset: bigint,
    { deadlineMs, signal }: ConsumerOptions,
  ) {
    this.#target = target;
    this.#stored = stored;
    this.#deadlineMs = deadlineMs;
    this.#signal = signal;
    this.#unsubscribe = onAbort(signal, () => this.#stop.abort(signal?.reason));
    this.#position = from ?? firstOffset;
    this.#nextPage = this.#readAhead(from);
  }

  /** The offset after the last record that it has given. */
  get position(): bigint {
    return this.#position;
  }

  /** Gives one record after another. To leave the loop closes the consumer. */
  async *[Symbol.asyncIterator](): AsyncGenerator<LogRecord, void, undefined> {
    try {
      while (!this.#isClosed) {
        const [record] = this.#take(1);
        if (record) yield record;
        else await this.#turnPage(undefined);
      }
    } finally {
      await this.close();
    }
  }

  /** Gives the next records: at least one, or none once it is closed. To cancel it loses no record. */
  async read({ count, signal }: ReadOptions = {}): Promise<LogRecord[]> {
    const limit = ifGiven(checkCount, "count", count) ?? Number.POSITIVE_INFINITY;
    while (!this.#isClosed) {
      if (signal?.aborted) throw cancelled(signal);
      const records = this.#take(limit);
      if (records.length > 0) return records;
      await this.#turnPage(signal);
    }
    return [];
  }

  /**
   * Stores its position under its name, so that the next consumer of that name goes on from there. It fails
   * with `wrong_position` if anyone else has changed the stored one.
   */
  async commit({ deadlineMs = this.#deadlineMs, signal }: CallOptions = {}): Promise<void> {
    if (!this.#stored) throw invalid("the consumer has no name to store its position under; give it one");
    return this.#stored.store(this.#position, this.#target.router.deadline({ deadlineMs, signal }));
  }

  /** Stops reading, and ends a loop over the consumer. It does not commit, and `commit` still works. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#page = [];
    this.#unsubscribe();
    this.#stop.abort();
    await Promise.allSettled([this.#nextPage]);
  }

  /** The same as `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #take(limit: number): LogRecord[] {
    if (this.#signal?.aborted) throw cancelled(this.#signal);
    const records = this.#page.slice(this.#index, this.#index + limit);
    this.#index += records.length;
    this.#position = offsetAfter(records) ?? this.#position;
    return records;
  }

  async #turnPage(signal: AbortSignal | undefined): Promise<void> {
    const awaited = this.#nextPage;
    try {
      const page = await abortable(awaited, signal);
      // Another reader may have turned it meanwhile.
      if (awaited !== this.#nextPage) return;
      this.#page = page;
      this.#index = 0;
      this.#nextPage = this.#readAhead(offsetAfter(page));
    } catch (error) {
      if (!this.#isClosed) throw error;
    }
  }

  #readAhead(from: bigint | undefined): Promise<LogRecord[]> {
    const page = fetchPage(this.#target, from, { deadlineMs: this.#deadlineMs, signal: this.#stop.signal });
    // Its error is for the reader who gets that far, and must not end the process before.
    page.catch(() => {});
    return page;
  }
}

function offsetAfter(records: readonly LogRecord[]): bigint | undefined {
  const last = records.at(-1);
  return last && last.offset + 1n;
}
