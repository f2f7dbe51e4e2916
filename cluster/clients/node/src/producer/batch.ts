import type { BarelogError } from "../errors.js";
import { LENGTH_BYTES, RECORD_TYPE, RECORDS_TYPE } from "../records.js";
import type { Append } from "../session.js";
import type { Target } from "../target.js";
import type { Outcomes } from "./receipt.js";

/** Records that travel in one append. */
export class Batch {
  /** Each record's length and its bytes. */
  readonly body: Buffer;
  readonly count: number;
  /** An attempt under its present session and number may have taken effect. */
  doubtful = false;
  readonly #outcomes: Outcomes;

  constructor(body: Buffer, count: number, outcomes: Outcomes) {
    this.body = body;
    this.count = count;
    this.#outcomes = outcomes;
  }

  /** Without a batch's framing, one record may be as large as the server's limit. */
  toAppend(target: Target): Append {
    return this.count === 1
      ? {
          path: target.path("/records"),
          content: { type: RECORD_TYPE, bytes: this.body.subarray(LENGTH_BYTES) },
        }
      : { path: target.path("/batches"), content: { type: RECORDS_TYPE, bytes: this.body } };
  }

  /** The same records, in batches that each have at most so many bytes, or one record. */
  split(limit: number): Batch[] {
    const { body } = this;
    if (body.length <= limit) return [this];
    const parts: Batch[] = [];
    let start = 0;
    let count = 0;
    for (let at = 0; at < body.length; count++) {
      const end = at + LENGTH_BYTES + body.readUInt32BE(at);
      if (count > 0 && end - start > limit) {
        parts.push(new Batch(body.subarray(start, at), count, this.#outcomes));
        start = at;
        count = 0;
      }
      at = end;
    }
    parts.push(new Batch(body.subarray(start), count, this.#outcomes));
    return parts;
  }

  settle(first: bigint | BarelogError): void {
    this.#outcomes.settle(this.count, first);
  }
}
