import type { Deadline } from "./deadline.js";

/** Gives out its permits in the order in which they were asked for. */
export class Semaphore {
  #free: number;
  readonly #waiting = new Set<() => void>();
  /** It sees later entries too. A new one for each release would scan the gaps that earlier ones have left. */
  readonly #queue = this.#waiting.values();

  constructor(permits: number) {
    this.#free = permits;
  }

  /** Returns whether the caller got a permit before the deadline. */
  async acquire(deadline: Deadline): Promise<boolean> {
    if (this.#free > 0) {
      this.#free--;
      return true;
    }
    let grant = (): void => {};
    const granted = new Promise<void>((resolve) => {
      grant = resolve;
    });
    this.#waiting.add(grant);
    await deadline.race(granted);
    return !this.#waiting.delete(grant);
  }

  release(): void {
    // An iterator that has once reached the end stays there.
    const grant = this.#waiting.size > 0 ? this.#queue.next().value : undefined;
    if (grant) {
      this.#waiting.delete(grant);
      grant();
    } else {
      this.#free++;
    }
  }
}
