import { cancelled } from "./errors.js";

type Callbacks = Set<() => void>;

// Node warns of a leak when a signal has over ten listeners, so all calls of one signal share a listener.
const bySignal = new WeakMap<AbortSignal, Callbacks>();
// A promise keeps each reaction until it settles, so all waits for one promise share a reaction.
const byPromise = new WeakMap<Promise<unknown>, Callbacks>();

/** Calls back if the signal is aborted from now on. Returns the function that unsubscribes. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal) return () => {};
  const callbacks = bySignal.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    bySignal.set(signal, callbacks);
    signal.addEventListener("abort", notifyOfAbort);
  }
  callbacks.add(callback);
  return () => {
    callbacks.delete(callback);
    // Node never collects a signal from `AbortSignal.any` while it has a listener.
    if (callbacks.size === 0) signal.removeEventListener("abort", notifyOfAbort);
  };
}

function notifyOfAbort(this: AbortSignal): void {
  for (const callback of bySignal.get(this) ?? []) callback();
}

/** The callbacks that run when the promise settles. */
function watch(work: Promise<unknown>): Callbacks {
  const known = byPromise.get(work);
  if (known) return known;
  const callbacks: Callbacks = new Set();
  const notify = (): void => {
    byPromise.delete(work);
    for (const callback of callbacks) callback();
  };
  byPromise.set(work, callbacks);
  work.then(notify, notify);
  return callbacks;
}

/** Stops waiting when the signal is aborted. The work behind the promise goes on. */
export function abortable<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  doubtful = false,
): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const finish = (): void => {
      unsubscribe();
      resolve(work);
    };
    const cancel = (): void => {
      unsubscribe();
      callbacks.delete(finish);
      reject(cancelled(signal, doubtful));
    };
    const callbacks = watch(work).add(finish);
    const unsubscribe = onAbort(signal, cancel);
    if (signal.aborted) cancel();
  });
}
