// The client's adapter for the conformance suite. cluster/clients/README.md describes its protocol.

import assert from "node:assert";
import { createInterface } from "node:readline";
import { BarelogError } from "../src/index.js";
import type { Arguments } from "./arguments.js";
import { operations } from "./operations.js";
import { toWire } from "./wire.js";

const running = new Map<number, AbortController>();

async function perform(call: Arguments): Promise<unknown> {
  if (call.op === "cancel") return running.get(call.call)?.abort();
  const operation = operations[call.op] ?? assert.fail(`there is no call ${call.op}`);
  const controller = new AbortController();
  running.set(call.id, controller);
  try {
    return await operation(call, { deadlineMs: call.deadline_ms, signal: controller.signal });
  } finally {
    running.delete(call.id);
  }
}

async function answer(line: string): Promise<void> {
  const call: Arguments = JSON.parse(line);
  let outcome: object;
  try {
    outcome = { ok: toWire(await perform(call)) };
  } catch (error) {
    if (!(error instanceof BarelogError)) throw error;
    outcome = { error: toWire(error) };
  }
  process.stdout.write(`${JSON.stringify({ id: call.id, ...outcome })}\n`);
}

createInterface({ input: process.stdin })
  .on("line", (line) => void answer(line))
  .on("close", () => process.exit());
