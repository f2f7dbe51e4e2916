import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { constants } from "node:http2";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Wakeup } from "../src/wakeup.js";
import { mockClient, range } from "./mock.js";

function threeRecords(request: string): object | undefined {
  if (request.includes("details"))
    return { name: "p", id: "i", first_offset: 0, next_offset: 3, policy: {}, positions: {} };
  if (request.startsWith("PUT")) return {};
  return request.includes("from=3") ? undefined : range(3);
}

test("a cancelled write is unknown only once it has left, and many calls share one listener", async (context) => {
  const arrived = new Wakeup();
  const partition = (await mockClient(context, () => void arrived.wake())).partition("p");
  const early = partition.append("", { signal: AbortSignal.abort("why") });
  await assert.rejects(early, { name: "AbortError", code: "cancelled", outcome: "not_stored", cause: "why" });

  const controller = new AbortController();
  const trims = Array.from({ length: 20 }, () => partition.trim(0n, { signal: controller.signal }));
  await arrived.wait();
  assert.equal(getEventListeners(controller.signal, "abort").length, 1);
  controller.abort();
  await Promise.all(trims.map((trim) => assert.rejects(trim, { code: "cancelled", outcome: "unknown" })));
});

test("closing a client fails what is under way, and all that follows", async (context) => {
  const arrived = new Wakeup();
  const client = await mockClient(context, () => void arrived.wake());
  const underWay = assert.rejects(client.partition("p").append(""), { code: "closed", outcome: "unknown" });
  await arrived.wait();
  await client[Symbol.asyncDispose]();
  await underWay;
  await assert.rejects(client.partition("p").append(""), { code: "closed", outcome: "not_stored" });
});

test("a bad argument rejects before anything is sent", async (context) => {
  const partition = (await mockClient(context, assert.fail)).partition("p");
  const calls = [
    partition.get(-1n),
    partition.trim(1 as never),
    partition.import(0n, [{ time: 1n, data: "a" }].values() as never),
    partition.info({ deadlineMs: Number.NaN }),
    partition.fetch({ from: 0n, since: new Date() }),
    partition.consumer({ name: "" }),
    partition.producer().send(null as never),
  ];
  await Promise.all(calls.map((call) => assert.rejects(call, { code: "invalid" })));
});

test("a body that a lost connection has cut off is not taken for the answer", async (context) => {
  let attempts = 0;
  const client = await mockClient(context, (_, stream) => {
    if (++attempts > 1) return Buffer.from("whole");
    stream.respond();
    stream.write("who", () => setTimeout(() => stream.session?.destroy(), 10));
    return undefined;
  });
  assert.equal(
    String(await client.partition("p").get(0n, { deadlineMs: Number.POSITIVE_INFINITY })),
    "whole",
  );
});

test("a write that a GOAWAY covers is unknown, even if its code is REFUSED_STREAM", async (context) => {
  let attempts = 0;
  const client = await mockClient(context, (_, stream) => {
    if (++attempts > 1) return {};
    stream.session?.goaway(constants.NGHTTP2_REFUSED_STREAM, stream.id);
    return undefined;
  });
  await assert.rejects(client.partition("p").delete(), { code: "no_answer", outcome: "unknown" });
  assert.equal(attempts, 1);
});

test("the list of partitions goes through all pages", async (context) => {
  const client = await mockClient(context, (request) =>
    request.endsWith("?after=a")
      ? { partitions: [{ name: "b", id: "2" }], next: null }
      : { partitions: [{ name: "a", id: "1" }], next: "a" },
  );
  const names: string[] = [];
  for await (const { name } of client.cluster.partitions()) names.push(name);
  assert.deepEqual(names, ["a", "b"]);
});

test("a producer's signal ends it, with the outcome of each record", async (context) => {
  const arrived = new Wakeup();
  const controller = new AbortController();
  const client = await mockClient(context, () => void arrived.wake());
  const producer = client.partition("p").producer({ signal: controller.signal });
  const sent = await producer.send("sent");
  await arrived.wait();
  const kept = await producer.send("kept");
  await assert.rejects(producer.flush({ signal: AbortSignal.abort() }), {
    code: "cancelled",
    outcome: "unknown",
  });
  controller.abort();
  await assert.rejects(sent.offset(), { code: "cancelled", outcome: "unknown" });
  await assert.rejects(kept.offset(), { code: "cancelled", outcome: "not_stored" });
  await assert.rejects(producer[Symbol.asyncDispose](), { code: "cancelled", outcome: "unknown" });
});

test("a producer that has stored all its records closes without an error after its signal", async (context) => {
  const controller = new AbortController();
  const client = await mockClient(context, () => ({ offset: 0 }));
  const producer = client.partition("p").producer({ signal: controller.signal });
  await producer.send("stored");
  await producer.flush();
  controller.abort();
  await setImmediate();
  await assert.rejects(producer.send("late"), { code: "cancelled", outcome: "not_stored" });
  await producer.close();
});

test("closing a producer stores the records that still wait for room, and takes no more", async (context) => {
  let offset = 0;
  const client = await mockClient(context, () => ({ offset: offset++ }));
  const producer = client.partition("p").producer({ bufferBytes: 1 });
  const offsets = ["a", "b", "c"].map(async (record) => (await producer.send(record)).offset());
  await producer.close();
  assert.equal(offset, 3);
  assert.deepEqual(await Promise.all(offsets), [0n, 1n, 2n]);
  await assert.rejects(producer.send("d"), { code: "closed", outcome: "not_stored" });
});

test("leaving a consumer's loop closes it, and it can still commit", async (context) => {
  const commits: string[] = [];
  const client = await mockClient(context, (request) => {
    if (request.startsWith("PUT")) commits.push(request);
    return threeRecords(request);
  });
  const consumer = await client.partition("p").consumer({ name: "c" });
  for await (const { offset } of consumer) if (offset === 1n) break;
  await Promise.all([consumer.commit(), consumer.commit()]);
  assert.equal(consumer.position, 2n);
  assert.deepEqual(await consumer.read(), []);
  assert.deepEqual(commits, ["PUT /v1/partitions/p/positions/c?expected_position=none&partition_id=i"]);
});

test("a consumer that waits ends quietly when it is closed, and with an error by its signal", async (context) => {
  const partition = (await mockClient(context, threeRecords)).partition("p");
  const closed = await partition.consumer({ from: "end" });
  const step = closed[Symbol.asyncIterator]().next();
  await closed[Symbol.asyncDispose]();
  assert.equal((await step).done, true);

  const controller = new AbortController();
  const aborted = await partition.consumer({ signal: controller.signal });
  assert.equal((await aborted.read()).length, 3);
  const waiting = aborted.read();
  controller.abort("why");
  await assert.rejects(waiting, { code: "cancelled", cause: "why" });
});
