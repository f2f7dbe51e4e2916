import { isUint8Array } from "node:util/types";
import { BarelogError, invalid } from "./errors.js";
import { checkTime } from "./validate.js";

export const RECORDS_TYPE = "application/vnd.barelog.records";
export const RECORD_TYPE = "application/octet-stream";
export const LENGTH_BYTES = 4;
const TIME_BYTES = 8;
const RANGE_HEAD_BYTES = 16;
/** No server takes more, and Node's sockets write no more at once. */
const MAX_BODY_BYTES = 2 ** 31 - 1;

/** A record's bytes. A string stands for its UTF-8. */
export type RecordData = Uint8Array | string;

/** A stored record. */
export interface LogRecord {
  /** Its place in the partition. */
  readonly offset: bigint;
  /** When the primary took it, in microseconds since 1970. */
  readonly time: bigint;
  /** Its bytes, which share memory with the records that were read with it. */
  readonly data: Buffer;
}

/** A record that brings its own time. */
export interface TimedRecord {
  /** A date, or microseconds since 1970. */
  readonly time: bigint | Date;
  /** Its bytes. */
  readonly data: RecordData;
}

/** The records of one fetch. */
export interface Fetched {
  /** Consecutive records. There are none only at or past the end. */
  readonly records: LogRecord[];
  /** Where to read on. */
  readonly nextOffset: bigint;
  /** The partition's next offset. */
  readonly endOffset: bigint;
}

function checkSize(bytes: number): number {
  if (bytes <= MAX_BODY_BYTES) return bytes;
  throw new BarelogError({ code: "too_large", message: "the records are over 2 GiB; split them" });
}

export function sizeOf(data: RecordData): number {
  if (typeof data === "string") return Buffer.byteLength(data);
  if (data instanceof Uint8Array || isUint8Array(data)) return checkSize(data.length);
  throw invalid(`a record must be a Uint8Array or a string, and this is of type ${typeof data}`);
}

/** Writes a record's length and its bytes, and returns where they end. */
export function writeRecord(body: Buffer, at: number, data: RecordData, size: number): number {
  const start = body.writeUInt32BE(size, at);
  if (typeof data === "string") body.write(data, start, size);
  else body.set(data, start);
  return start + size;
}

/** A copy, so that every attempt has the same body whatever the caller does to its own. */
export function encodeRecord(data: RecordData): Buffer {
  sizeOf(data);
  return Buffer.from(data);
}

export function encodeBatch(records: readonly RecordData[]): Buffer {
  if (!Array.isArray(records) || records.length === 0)
    throw invalid("a batch must be an array of at least one record");
  let size = 0;
  for (const data of records) size += LENGTH_BYTES + sizeOf(data);
  const body = Buffer.allocUnsafe(checkSize(size));
  let at = 0;
  for (const data of records) at = writeRecord(body, at, data, sizeOf(data));
  return body;
}

export function encodeImport(records: readonly TimedRecord[]): Buffer {
  // An iterator would be used up by the first pass, and leave the body uninitialized.
  if (!Array.isArray(records)) throw invalid("an import must be an array of records");
  let size = 0;
  for (const { data } of records) size += TIME_BYTES + LENGTH_BYTES + sizeOf(data);
  const body = Buffer.allocUnsafe(checkSize(size));
  let at = 0;
  for (const { time, data } of records) {
    at = body.writeBigUInt64BE(checkTime("a record's time", time), at);
    at = writeRecord(body, at, data, sizeOf(data));
  }
  return body;
}

export function decodeRange(body: Buffer): Fetched {
  const view = new DataView(body.buffer, body.byteOffset, body.length);
  const nextOffset = view.getBigUint64(0);
  const endOffset = view.getBigUint64(8);
  const endOf = (at: number): number => at + TIME_BYTES + LENGTH_BYTES + view.getUint32(at + TIME_BYTES);

  // The body gives the offset after its last record, so the records are counted first.
  let count = 0;
  let end = RANGE_HEAD_BYTES;
  for (; end < body.length; count++) end = endOf(end);
  let offset = nextOffset - BigInt(count);
  if (end !== body.length || offset < 0n) throw new RangeError("its records do not add up");

  const records: LogRecord[] = [];
  for (let at = RANGE_HEAD_BYTES; at < end; at = endOf(at)) {
    const data = body.subarray(at + TIME_BYTES + LENGTH_BYTES, endOf(at));
    records.push({ offset: offset++, time: view.getBigUint64(at), data });
  }
  return { records, nextOffset, endOffset };
}
