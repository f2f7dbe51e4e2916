import { LENGTH_BYTES, type RecordData, writeRecord } from "../records.js";
import { Batch } from "./batch.js";
import { Outcomes, Receipt } from "./receipt.js";

/** Even of empty records, this holds no more than the 65,536 that a server takes. */
export const BATCH_BYTES = 256 << 10;
/** Batches are cut from slabs, so that a small one costs no large allocation, and a growing one no copy. */
const SLAB_BYTES = 4 * BATCH_BYTES;
/** How long a batch that is not full waits for more records, while others are in flight. */
const LINGER_MS = 2;

/** Gathers records into batches. */
export class Batcher {
  readonly #sealed: Batch[] = [];
  #slab = Buffer.alloc(0);
  /** The open batch lies between these two places of the slab. */
  #start = 0;
  #end = 0;
  #count = 0;
  #outcomes = new Outcomes();
  #due = 0;

  /** When the open batch has lingered enough, by `performance.now()`, if there is one. */
  get due(): number | undefined {
    return this.#count > 0 ? this.#due : undefined;
  }

  get isEmpty(): boolean {
    return this.#count === 0 && this.#sealed.length === 0;
  }

  get hasOpenBatch(): boolean {
    return this.#count > 0;
  }

  /** Seals the open batch if a record of this size does not fit. Returns whether it did so. */
  makeWay(size: number): boolean {
    if (this.#count === 0 || this.#end - this.#start + LENGTH_BYTES + size <= BATCH_BYTES) return false;
    this.#seal();
    return true;
  }

  add(data: RecordData, size: number): Receipt {
    this.makeWay(size);
    if (this.#count === 0) this.#open(LENGTH_BYTES + size);
    this.#end = writeRecord(this.#slab, this.#end, data, size);
    return new Receipt(this.#outcomes, this.#count++);
  }

  /** The oldest batch. With `lingers`, one that is not full is kept until it is due. */
  take(lingers: boolean): Batch | undefined {
    if (this.#sealed.length === 0 && this.#count > 0 && (!lingers || performance.now() >= this.#due))
      this.#seal();
    return this.#sealed.shift();
  }

  #open(firstBytes: number): void {
    if (this.#slab.length - this.#end < Math.max(firstBytes, BATCH_BYTES)) {
      this.#slab = Buffer.allocUnsafeSlow(firstBytes > BATCH_BYTES ? firstBytes : SLAB_BYTES);
      this.#start = 0;
      this.#end = 0;
    }
    this.#due = performance.now() + LINGER_MS;
  }

  #seal(): void {
    this.#sealed.push(new Batch(this.#slab.subarray(this.#start, this.#end), this.#count, this.#outcomes));
    this.#start = this.#end;
    this.#count = 0;
    this.#outcomes = new Outcomes();
  }
}
