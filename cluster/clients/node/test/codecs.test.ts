import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { test } from "node:test";
import { json, map, object, stringify, text, uint64 } from "../src/json.js";
import { segment, withQuery } from "../src/paths.js";
import { decodeRange, encodeBatch, encodeImport, encodeRecord } from "../src/records.js";
import { parseRoster } from "../src/roster.js";
import { checkRange, fuzz, SEEDS } from "./fuzz.js";

const invalid = { code: "invalid", outcome: "not_stored" };
const hex = (digits: string): Buffer => Buffer.from(digits.replaceAll(" ", ""), "hex");

test("JSON keeps all 64 bits, and leaves digits in strings and fractions alone", () => {
  const decode = json(object({ nextOffset: uint64, name: text, positions: map(uint64) }));
  const body = String.raw`{"name": "\\\" 12345678901234567890", "later": [0.12345678901234567, -12345678901234567],
    "next_offset": 18446744073709551615, "positions": {"__proto__": 9007199254740993, "12345678901234567": 7}}`;
  assert.deepEqual(decode(Buffer.from(body)), {
    nextOffset: 2n ** 64n - 1n,
    name: '\\" 12345678901234567890',
    positions: new Map([
      ["__proto__", 2n ** 53n + 1n],
      ["12345678901234567", 7n],
    ]),
  });
  assert.equal(stringify({ a: 2n ** 53n + 1n, b: undefined, c: '"' }), '{"a":9007199254740993,"c":"\\""}');
});

test("an offset is a whole number from 0 that fits 64 bits", () => {
  for (const body of ["-1", "1.5", "1e30", '"7"', "null", `${2n ** 64n}`, "9".repeat(38)])
    assert.throws(() => json(uint64)(Buffer.from(body)), TypeError);
});

test("names are percent-encoded, and checked by their bytes", () => {
  assert.equal(segment("partition", "a-_.~*'()!/é😀"), "a-_%2E%7E%2A%27%28%29%21%2F%C3%A9%F0%9F%98%80");
  assert.equal(withQuery("/p?a=1", { b: undefined, c: "&", d: 0n }), "/p?a=1&c=%26&d=0");
  for (const name of ["", "é".repeat(128), "\ud83d"])
    assert.throws(() => segment("partition", name), invalid);
});

test("a roster has one spelling for each address", () => {
  assert.deepEqual(parseRoster(" HTTPS://Db1:07400/, https://[::1]:1,db1:7400"), {
    scheme: "https",
    addresses: [
      { host: "db1", port: 7400, authority: "db1:7400" },
      { host: "::1", port: 1, authority: "[::1]:1" },
    ],
  });
  for (const roster of [
    "http://a:0",
    "http://a:65536",
    "http://a:1,",
    "http://[a]:1",
    "http://a:1?q",
    "ftp://a:1",
  ]) {
    assert.throws(() => parseRoster(roster), invalid);
  }
  assert.throws(
    () => parseRoster("http://user:sec,ret@a:1"),
    (error: Error) => !error.message.includes("sec"),
  );
});

test("records are copied and framed", () => {
  const original = Uint8Array.of(1, 2, 3);
  const copy = encodeRecord(original.subarray(1));
  original.fill(0);
  assert.deepEqual(copy, hex("0203"));
  assert.deepEqual(encodeBatch(["é", Uint8Array.of()]), hex("00000002 c3a9 00000000"));
  assert.deepEqual(encodeImport([{ time: new Date(1), data: "a" }]), hex("00000000000003e8 00000001 61"));
  assert.throws(() => encodeRecord(7 as never), invalid);
  assert.throws(() => encodeImport([{ time: new Date(Number.NaN), data: "" }]), invalid);
});

test("a range is read back from its next offset, and one that is cut off is refused", () => {
  const body = hex("4000000000000001 4000000000000009 0000000000000005 00000002 6162");
  assert.deepEqual(decodeRange(body), {
    records: [{ offset: 2n ** 62n, time: 5n, data: Buffer.from("ab") }],
    nextOffset: 2n ** 62n + 1n,
    endOffset: 2n ** 62n + 9n,
  });
  for (const length of [0, 15, 20, 29])
    assert.throws(() => decodeRange(body.subarray(0, length)), RangeError);
});

test("a mutated range is refused, or adds up", () => {
  const rounds = 20_000;
  const whole = hex(
    "0000000000000002 0000000000000009 0000000000000001 00000002 6162 0000000000000002 00000000",
  );
  let accepted = 0;
  for (let round = 0; round < rounds; round++) {
    const random = hash("sha256", String(round), "buffer");
    const body = Buffer.from(whole);
    for (const at of [1, 4, 7])
      body[random.readUInt8(at) % body.length] = random.readUInt8(at + 1) >> (random.readUInt8(at + 2) % 8);
    if (checkRange(body.subarray(0, random.readUInt8(0) % (2 * body.length)))) accepted++;
  }
  assert.ok(accepted > 0 && accepted < rounds);
});

test("the fuzzer's seeds pass", () => {
  for (const seed of SEEDS) fuzz(seed);
});
