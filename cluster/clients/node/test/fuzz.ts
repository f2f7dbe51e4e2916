// The target of `check fuzz`. Each parser gets the same bytes, and must refuse them or agree with them.

import assert from "node:assert/strict";
import { hasCode } from "../src/errors.js";
import { json } from "../src/json.js";
import { decodeRange, encodeImport } from "../src/records.js";
import * as reports from "../src/reports.js";
import { parseRoster } from "../src/roster.js";
import { judge } from "../src/verdict.js";

export const SEEDS = [
  Buffer.from("0000000000000001 0000000000000009 0000000000000005 00000002 6162".replaceAll(" ", ""), "hex"),
  ...[
    `{"offset":9007199254740993,"name":"\\"","id":"a","first_offset":0,"next_offset":1,"policy":{},"positions":{"a":1}}`,
    `{"node":1,"backend":"a","format_version":1,"partitions":[],"members":[{"node":1,"address":"a"}],"settled":true}`,
    `{"partitions":1,"can_stop_one":true,"settled":true,"nodes":[],"unavailable":["a"],"under_replicated":[],
      "moves":[{"name":"a","from":[1],"to":[2],"percent":3}],"planned_moves":0,"warnings":[]}`,
    `{"outcome":"not_stored","code":"wrong_offset","next_offset":7,"primary_address":"a:1"}`,
    "https://a:1/, [::1]:2",
  ].map((seed) => Buffer.from(seed)),
];

export function fuzz(data: Buffer): void {
  checkRange(data);
  checkJson(data);
  checkRoster(data.toString());
}

/** Gives nothing if the parser refuses its input. Any other error is a fault. */
function attempt<T>(parse: () => T, isRefusal: (error: unknown) => boolean): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (isRefusal(error)) return undefined;
    throw error;
  }
}

/** Whether the body is accepted. If so, its records must encode to the same bytes. */
export function checkRange(body: Buffer): boolean {
  const range = attempt(
    () => decodeRange(body),
    (error) => error instanceof RangeError,
  );
  if (!range) return false;
  const { records, nextOffset, endOffset } = range;
  const first = nextOffset - BigInt(records.length);
  const isConsecutive = records.every(({ offset }, index) => offset === first + BigInt(index));
  const isSame =
    nextOffset === body.readBigUInt64BE(0) &&
    endOffset === body.readBigUInt64BE(8) &&
    encodeImport(records).equals(body.subarray(16));
  assert.ok(first >= 0n && isConsecutive && isSame, body.toString("hex"));
  return true;
}

/** Our reading of JSON must be the built-in one, but for long integers that it keeps as digits. */
function checkValue(body: Buffer, expected: unknown): void {
  // A queue, since an input may nest deeper than the stack.
  const pairs = [[json((value) => value)(body), expected]];
  for (const [ours, plain] of pairs) {
    if (ours instanceof Object && plain instanceof Object) {
      assert.deepEqual(Object.keys(ours), Object.keys(plain));
      for (const [key, member] of Object.entries(ours)) pairs.push([member, Reflect.get(plain, key)]);
    } else assert.equal(typeof ours === "string" && typeof plain === "number" ? Number(ours) : ours, plain);
  }
}

function checkJson(body: Buffer): void {
  const plain = attempt(
    () => JSON.parse(body.toString()),
    (error) => error instanceof SyntaxError,
  );
  // Only a body that says so may clear a write of doubt.
  const verdict = judge({ kind: "answer", status: 409, body }, () => undefined);
  assert.ok("problem" in verdict);
  assert.ok(verdict.doubtful || plain.outcome === "not_stored" || plain.code === "session_gone");
  if (plain === undefined) return;

  checkValue(body, plain);
  const lacksField = (error: unknown) => error instanceof TypeError && error.message.endsWith(" is missing");
  for (const decode of Object.values(reports)) attempt(() => decode(body), lacksField);
  const offset = attempt(() => reports.decodeOffset(body), lacksField);
  if (offset !== undefined)
    assert.ok(offset === BigInt.asUintN(64, offset) && Number(offset) === Number(plain.offset), `${offset}`);
}

/** A roster's addresses have the parser that a server's hint has too. */
function checkRoster(text: string): void {
  const roster = attempt(
    () => parseRoster(text),
    (error) => hasCode(error, "invalid"),
  );
  if (!roster) return;
  const authorities = roster.addresses.map(({ authority }) => authority);
  assert.deepEqual(parseRoster(`${roster.scheme}://${authorities.join(",")}`), roster);
}
