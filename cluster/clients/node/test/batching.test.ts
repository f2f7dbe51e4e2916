import assert from "node:assert/strict";
import { test } from "node:test";
import { BATCH_BYTES, Batcher } from "../src/producer/batcher.js";
import { Intake } from "../src/producer/intake.js";
import { encodeBatch } from "../src/records.js";

test("a batch is sealed before it would pass its size, and a larger record goes alone", () => {
  const batcher = new Batcher();
  const half = BATCH_BYTES / 2 - 4;
  const records = [half, half, 0, 5 * BATCH_BYTES, 1].map((size, index) => Buffer.alloc(size, index));
  for (const record of records) batcher.add(record, record.length);
  for (const [from, to] of [
    [0, 2],
    [2, 3],
    [3, 4],
    [4, 5],
  ]) {
    assert.ok(batcher.take(false)?.body.equals(encodeBatch(records.slice(from, to))));
  }
  assert.equal(batcher.take(false), undefined);
});

test("a batch that is not full lingers for 2 ms", (context) => {
  let now = 0;
  context.mock.method(performance, "now", () => now);
  const batcher = new Batcher();
  batcher.add("a", 1);
  assert.equal(batcher.take(true), undefined);
  now = 2;
  assert.equal(batcher.take(true)?.count, 1);
});

test("receipts follow their records into the parts of a split batch", async () => {
  const batcher = new Batcher();
  const offsets = ["a", "b", "too long", "c"].map((data) => batcher.add(data, data.length).offset());
  const parts = batcher.take(false)?.split(10) ?? [];
  for (const [index, part] of parts.entries()) part.settle(100n * BigInt(index));
  assert.deepEqual(await Promise.all(offsets), [0n, 1n, 100n, 200n]);
});

test("records wait for room in the order of their calls, and a cancelled one leaves the queue", async () => {
  const intake = new Intake(16);
  const controller = new AbortController();
  await intake.add("first", undefined);
  const cancelled = intake.add("cancelled", controller.signal);
  const waiting = [intake.add("second", undefined), intake.add("", undefined)];
  controller.abort();
  await assert.rejects(cancelled, { code: "cancelled", outcome: "not_stored" });

  const first = intake.take(false);
  assert.ok(first);
  assert.deepEqual(first.body, encodeBatch(["first"]));
  intake.release(first);
  await Promise.all(waiting);
  assert.deepEqual(intake.take(false)?.body, encodeBatch(["second", ""]));
});
