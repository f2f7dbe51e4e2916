import type { Deadline } from "./deadline.js";

/** Gives out its permits in the order in which they were asked for. */
export class Semaphore {
  #free: number;
  readonly #waiting = new Set<() => void>();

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
    const [grant] = this.#waiting;
    if (grant) {
      this.#waiting.delete(grant);
      grant();
    } else {
      this.#free++;
    }
  }
}
