import { abortable } from "../abort.js";
import type { AbortOptions } from "../options.js";
import type { RecordData } from "../records.js";
import type { Target } from "../target.js";
import { checkCount, checkDuration, ifGiven } from "../validate.js";
import { Intake } from "./intake.js";
import type { Receipt } from "./receipt.js";
import { Sender } from "./sender.js";

/** The settings of a {@link Producer}. */
export interface ProducerOptions {
  /** How many bytes of records may await their outcomes before `send` waits. 32 MiB by default. */
  bufferBytes?: number | undefined;
  /** How long the cluster may take over a batch, in place of the client's `deadlineMs`. */
  deadlineMs?: number | undefined;
  /** Ends the producer. The records that have no outcome then fail with `cancelled`. */
  signal?: AbortSignal | undefined;
}

/**
 * Stores records in one partition, each once and in the order of `send`, also across failovers.
 *
 * The first record that fails ends the producer, and all later ones fail too. So the partition has the
 * records up to some point, and none after it.
 */
export class Producer implements AsyncDisposable {
  readonly #intake: Intake;
  readonly #sending: Promise<void>;

  /** @internal */
  constructor(target: Target, { bufferBytes = 32 << 20, deadlineMs, signal }: ProducerOptions) {
    const options = { deadlineMs: ifGiven(checkDuration, "deadlineMs", deadlineMs), signal };
    this.#intake = new Intake(checkCount("bufferBytes", bufferBytes));
    this.#sending = new Sender(target, this.#intake, options).run();
  }

  /**
   * Takes a record, and waits while the buffer is full. Once it resolves, the record is copied and its bytes
   * may be changed. If it rejects, the record is not stored.
   */
  send(record: RecordData, options?: AbortOptions): Promise<Receipt> {
    // An async method would wrap each record's promise in a second one.
    try {
      return this.#intake.add(record, options?.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Waits until all records so far are stored, or fails with the error of the first that is not. To cancel it
   * only ends the wait, as `unknown`.
   */
  flush(options?: AbortOptions): Promise<void> {
    return abortable(this.#intake.flush(), options?.signal, true);
  }

  /** Takes no more records, flushes, and ends the producer's session. */
  async close(options?: AbortOptions): Promise<void> {
    this.#intake.close();
    return abortable(
      this.#sending.then(() => this.#intake.flush()),
      options?.signal,
      true,
    );
  }

  /** The same as `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
