import type { BarelogError } from "../errors.js";
import { Wakeup } from "../wakeup.js";

/** The outcomes of the records that were gathered into one batch. */
export class Outcomes {
  readonly changed = new Wakeup();
  /** There are several parts only if a server found the batch too large. */
  readonly #parts: { count: number; first: bigint | BarelogError }[] = [];

  /** Gives the next so many records their outcome: the offset of the first, or the error of all. */
  settle(count: number, first: bigint | BarelogError): void {
    this.#parts.push({ count, first });
    this.changed.wake();
  }

  at(index: number): bigint | BarelogError | undefined {
    let place = index;
    for (const { count, first } of this.#parts) {
      if (place < count) return typeof first === "bigint" ? first + BigInt(place) : first;
      place -= count;
    }
    return undefined;
  }
}

/** A producer's word that it has taken a record. To ignore it costs nothing, and causes no unhandled rejection. */
export class Receipt {
  readonly #outcomes: Outcomes;
  readonly #index: number;

  /** @internal */
  constructor(outcomes: Outcomes, index: number) {
    this.#outcomes = outcomes;
    this.#index = index;
  }

  /** Gives the record's offset when a quorum has it durably, or fails with this record's own outcome. */
  offset(): Promise<bigint> {
    const outcome = this.#outcomes.at(this.#index);
    if (outcome === undefined) return this.#outcomes.changed.wait().then(() => this.offset());
    return typeof outcome === "bigint" ? Promise.resolve(outcome) : Promise.reject(outcome);
  }
}
