import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { abortable } from "../src/abort.js";
import { Deadline } from "../src/deadline.js";
import { Semaphore } from "../src/semaphore.js";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

test("a wait that has ended leaves no listener on its signal", async () => {
  const { signal } = new AbortController();
  assert.equal(await abortable(Promise.resolve(1), signal), 1);
  await assert.rejects(abortable(Promise.reject(new RangeError()), signal), RangeError);
  await setImmediate();
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("a cancelled wait leaves nothing behind on work that goes on", async () => {
  let finish = (_: string): void => {};
  const work = new Promise<string>((resolve) => {
    finish = resolve;
  });
  async function cancelWait(): Promise<WeakRef<AbortSignal>> {
    const controller = new AbortController();
    const wait = abortable(work, controller.signal);
    controller.abort("why");
    await assert.rejects(wait, { code: "cancelled" });
    return new WeakRef(controller.signal);
  }
  const signal = await cancelWait();
  await setImmediate();
  collectGarbage();
  assert.equal(signal.deref(), undefined);

  const wait = abortable(work, new AbortController().signal);
  finish("done");
  assert.equal(await wait, "done");
});

test("permits go to those who still wait, in order, also after the queue was empty", async () => {
  const semaphore = new Semaphore(0);
  for (let round = 0; round < 2; round++) {
    const granted: number[] = [];
    const controller = new AbortController();
    const waits = [0, 1, 2, 3].map(async (index) => {
      const deadline = new Deadline(20_000, index % 2 === 0 ? controller.signal : undefined);
      if (await semaphore.acquire(deadline)) granted.push(index);
    });
    controller.abort();
    await setImmediate();
    semaphore.release();
    semaphore.release();
    await Promise.all(waits);
    assert.deepEqual(granted, [1, 3]);
  }
});
