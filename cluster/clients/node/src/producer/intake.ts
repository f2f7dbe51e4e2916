import { onAbort } from "../abort.js";
import { BarelogError, cancelled, consequence } from "../errors.js";
import { LENGTH_BYTES, type RecordData, sizeOf } from "../records.js";
import { Wakeup } from "../wakeup.js";
import type { Batch } from "./batch.js";
import { Batcher } from "./batcher.js";
import type { Receipt } from "./receipt.js";

interface Waiter {
  readonly data: RecordData;
  readonly size: number;
  readonly resolve: (receipt: Receipt) => void;
  readonly reject: (error: BarelogError) => void;
}

/** Takes a producer's records in the order of the calls, within its bound on the bytes that have no outcome. */
export class Intake {
  /** Wakes the sender. */
  readonly changed = new Wakeup();
  readonly #batcher = new Batcher();
  readonly #waiting = new Map<Waiter, Promise<Receipt>>();
  readonly #capacity: number;
  #used = 0;
  #last: Receipt | undefined;
  #isClosed = false;
  #failure: BarelogError | undefined;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** When the batch that lingers must be sent, if there is one. */
  get due(): number | undefined {
    return this.#batcher.due;
  }

  /** Whether it has given its last batch. */
  get isDrained(): boolean {
    return this.#isClosed && this.#waiting.size === 0 && this.#batcher.isEmpty;
  }

  add(data: RecordData, signal: AbortSignal | undefined): Promise<Receipt> {
    const size = sizeOf(data);
    if (this.#failure) throw consequence(this.#failure);
    if (this.#isClosed)
      throw new BarelogError({ code: "closed", message: "the producer is closed; make a new one" });
    if (signal?.aborted) throw cancelled(signal);
    if (this.#waiting.size > 0 || !this.#hasRoom(size)) return this.#wait(data, size, signal);
    if (!this.#batcher.makeWay(size)) return Promise.resolve(this.#accept(data, size));
    // A caller that awaits only settled promises keeps all I/O from running, so it pauses after each batch.
    this.changed.wake();
    setImmediate(() => this.#admit());
    return this.#wait(data, size, signal);
  }

  /** Waits until the records of all calls so far are stored, or throws the producer's first error. */
  async flush(): Promise<void> {
    let last = this.#last;
    for (const taken of await Promise.allSettled(this.#waiting.values())) {
      if (taken.status === "fulfilled") last = taken.value;
    }
    try {
      await last?.offset();
    } catch (error) {
      // The error of the first record that failed says more.
      throw this.#failure ?? error;
    }
  }

  take(lingers: boolean): Batch | undefined {
    return this.#batcher.take(lingers && !this.#isClosed);
  }

  /** Gives the room of a batch that is stored to those who wait. */
  release(batch: Batch): void {
    this.#used -= batch.body.length;
    this.#admit();
  }

  close(): void {
    this.#isClosed = true;
    this.changed.wake();
  }

  /** Refuses all further records. */
  fail(error: BarelogError): void {
    this.#failure = error;
    const refusal = consequence(error);
    for (const { reject } of this.#waiting.keys()) reject(refusal);
    this.#waiting.clear();
  }

  /** A record that is larger than the bound gets in when it is alone. */
  #hasRoom(size: number): boolean {
    return this.#used === 0 || this.#used + LENGTH_BYTES + size <= this.#capacity;
  }

  #accept(data: RecordData, size: number): Receipt {
    if (this.#batcher.makeWay(size) || !this.#batcher.hasOpenBatch) this.changed.wake();
    this.#used += LENGTH_BYTES + size;
    this.#last = this.#batcher.add(data, size);
    return this.#last;
  }

  #wait(data: RecordData, size: number, signal: AbortSignal | undefined): Promise<Receipt> {
    let waiter!: Waiter;
    const taken = new Promise<Receipt>((resolve, reject) => {
      waiter = { data, size, resolve, reject };
    });
    this.#waiting.set(waiter, taken);
    if (!signal) return taken;
    const withdraw = (): void => {
      this.#waiting.delete(waiter);
      waiter.reject(cancelled(signal));
      // Later, so that others who wait with the same signal withdraw first.
      queueMicrotask(() => this.#admit());
    };
    return taken.finally(onAbort(signal, withdraw));
  }

  #admit(): void {
    for (const waiter of this.#waiting.keys()) {
      if (!this.#hasRoom(waiter.size)) return;
      this.#waiting.delete(waiter);
      waiter.resolve(this.#accept(waiter.data, waiter.size));
    }
    if (this.#isClosed) this.changed.wake();
  }
}
