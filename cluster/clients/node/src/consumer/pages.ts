import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "../errors.js";
import { fetchRange } from "../fetch.js";
import type { CallOptions } from "../options.js";
import type { LogRecord } from "../records.js";
import type { Target } from "../target.js";

const PAGE_BYTES = 4 << 20;
const LONG_POLL_MS = 20_000;
const PAUSE_MS = 200;

/** Waits for at least one record, through any number of failovers. Without `from`, it is the first that is kept. */
export async function fetchPage(
  target: Target,
  from: bigint | undefined,
  options: CallOptions,
): Promise<LogRecord[]> {
  for (;;) {
    try {
      const { records } = await fetchRange(target, {
        ...options,
        from,
        maxBytes: PAGE_BYTES,
        waitMs: LONG_POLL_MS,
      });
      if (records.length > 0) return records;
    } catch (error) {
      if (!hasCode(error, "unreachable", "unavailable", "busy", "no_answer")) throw error;
      await sleep(PAUSE_MS);
    }
  }
}
