import type { BarelogError, ErrorCode, Producer, Receipt } from "../src/index.js";

/** So many receipts are folded together. */
const CHUNK = 1024;

type Run = { count: number; offset: bigint } | { count: number; kind: ErrorCode; unknown: boolean };

/** Feeds a producer with numbered records, and folds their outcomes into runs as they come. */
export class Production {
  readonly producer: Producer;
  readonly #runs: Run[] = [];
  #sent = 0;
  #nextOffset: bigint | undefined;
  #folded: Promise<void> = Promise.resolve();

  constructor(producer: Producer) {
    this.producer = producer;
  }

  async produce(count: number, size: number, signal: AbortSignal): Promise<number> {
    const record = Buffer.alloc(size);
    const options = { signal };
    for (let left = count; left > 0; left -= CHUNK) {
      const receipts: Receipt[] = [];
      try {
        while (receipts.length < Math.min(left, CHUNK)) {
          record.writeUInt32BE(this.#sent);
          receipts.push(await this.producer.send(record, options));
          this.#sent++;
        }
      } finally {
        this.#folded = this.#folded.then(() => this.#fold(receipts));
      }
    }
    return count;
  }

  async outcomes(): Promise<Run[]> {
    await this.#folded;
    return this.#runs;
  }

  async #fold(receipts: Receipt[]): Promise<void> {
    for (const receipt of receipts) {
      try {
        this.#stored(await receipt.offset());
      } catch (error) {
        this.#failed(error as BarelogError);
      }
    }
  }

  #stored(offset: bigint): void {
    const run = this.#runs.at(-1);
    if (run && offset === this.#nextOffset) run.count++;
    else this.#runs.push({ count: 1, offset });
    this.#nextOffset = offset + 1n;
  }

  #failed({ code, outcome }: BarelogError): void {
    const run = this.#runs.at(-1);
    const unknown = outcome === "unknown";
    if (run && "kind" in run && run.kind === code && run.unknown === unknown) run.count++;
    else this.#runs.push({ count: 1, kind: code, unknown });
    this.#nextOffset = undefined;
  }
}
