import { onAbort } from "./abort.js";

/** Node fires a longer timer at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const MARGIN_MS = 250;
const FIRST_BACKOFF_MS = 10;
const MAX_BACKOFF_MS = 200;

export function after(ms: number, callback: () => void): NodeJS.Timeout {
  return setTimeout(callback, Math.min(Math.max(Math.ceil(ms), 1), MAX_TIMER_MS));
}

/** What ends a call from outside: its time, and its signal. */
export class Deadline {
  readonly signal: AbortSignal | undefined;
  readonly #end: number;
  /** A retry that began later and was cut off would turn "not stored" into "unknown". */
  readonly #lastRetry: number;

  constructor(ms: number, signal?: AbortSignal) {
    this.signal = signal;
    this.#end = performance.now() + ms;
    this.#lastRetry = this.#end - Math.min(MARGIN_MS, ms / 4);
  }

  get remainingMs(): number {
    return this.#end - performance.now();
  }

  get isOver(): boolean {
    return this.signal?.aborted === true || this.remainingMs <= 0;
  }

  get allowsRetry(): boolean {
    return !this.signal?.aborted && performance.now() < this.#lastRetry;
  }

  /** Gives `undefined` if the deadline comes first. */
  race<T>(work: Promise<T>): Promise<T | undefined> {
    return this.#wait(this.remainingMs, work);
  }

  /** Sleeps before retry number `round`, from 0. Returns whether that retry may begin. */
  async backOff(round: number): Promise<boolean> {
    const limit = Math.min(FIRST_BACKOFF_MS * 2 ** round, MAX_BACKOFF_MS);
    const pause = (limit * (1 + Math.random())) / 2;
    const left = this.#lastRetry - performance.now();
    await this.#wait(Math.min(pause, left));
    return pause < left && this.allowsRetry;
  }

  async #wait<T>(ms: number, work?: Promise<T>): Promise<T | undefined> {
    if (this.signal?.aborted) return undefined;
    let timer: NodeJS.Timeout | undefined;
    let unsubscribe: (() => void) | undefined;
    try {
      return await new Promise<T | undefined>((resolve, reject) => {
        timer = after(ms, () => resolve(undefined));
        unsubscribe = onAbort(this.signal, () => resolve(undefined));
        work?.then(resolve, reject);
      });
    } finally {
      clearTimeout(timer);
      unsubscribe?.();
    }
  }
}
