import { read } from "./call.js";
import { invalid } from "./errors.js";
import type { CallOptions } from "./options.js";
import { decodeRange, type Fetched, RECORDS_TYPE } from "./records.js";
import type { Target } from "./target.js";
import { checkCount, checkDuration, checkTime, checkUint64, ifGiven } from "./validate.js";

const MAX_WAIT_MS = 30_000;
const MAX_BYTES = 8 << 20;

/** Which records to fetch. By default they begin with the first that is kept. */
export interface FetchOptions extends CallOptions {
  /** The first offset to read. */
  from?: bigint | undefined;
  /** In place of `from`: begin with the first record of this time or later. A bigint is microseconds since 1970. */
  since?: bigint | Date | undefined;
  /** The most records to return. */
  count?: number | undefined;
  /** The most payload to return, though never less than one record. 1 MiB by default, and cut to 8 MiB. */
  maxBytes?: number | undefined;
  /** How long to wait at the end for a record, on top of the deadline. 0 by default, and cut to 30,000. */
  waitMs?: number | undefined;
}

export async function fetchRange(target: Target, options: FetchOptions): Promise<Fetched> {
  const { from, since, count, maxBytes } = options;
  if (from !== undefined && since !== undefined) throw invalid("from and since exclude each other; give one");
  const waitMs = Math.floor(Math.min(checkDuration("waitMs", options.waitMs ?? 0), MAX_WAIT_MS));
  const path = target.path("/records", {
    from: ifGiven(checkUint64, "from", from),
    since: ifGiven(checkTime, "since", since),
    count: ifGiven(checkCount, "count", count),
    max_bytes: maxBytes === undefined ? undefined : Math.min(checkCount("maxBytes", maxBytes), MAX_BYTES),
  });
  const pollUntil = waitMs > 0 ? performance.now() + waitMs : undefined;
  const call = { ...read(path, decodeRange), headers: { accept: RECORDS_TYPE }, pollUntil };
  return target.send(call, target.router.deadline(options, waitMs));
}
