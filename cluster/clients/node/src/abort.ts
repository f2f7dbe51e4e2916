import { cancelled } from "./errors.js";

// Node warns of a leak when a signal has over ten listeners, so all calls of one signal share a listener.
const callbacks = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls back if the signal is aborted from now on. Returns the function that unsubscribes. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal) return () => {};
  const subscribed = callbacks.get(signal) ?? listen(signal);
  subscribed.add(callback);
  return () => subscribed.delete(callback);
}

function listen(signal: AbortSignal): Set<() => void> {
  const subscribed = new Set<() => void>();
  const notify = (): void => {
    for (const callback of subscribed) callback();
  };
  signal.addEventListener("abort", notify, { once: true });
  callbacks.set(signal, subscribed);
  return subscribed;
}

/** Stops waiting when the signal is aborted. The work behind the promise goes on. */
export function abortable<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  doubtful = false,
): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const cancel = (): void => reject(cancelled(signal, doubtful));
    void work.then(resolve, reject).finally(onAbort(signal, cancel));
    if (signal.aborted) cancel();
  });
}
