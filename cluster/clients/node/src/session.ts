import { type Call, type Content, done } from "./call.js";
import { Deadline } from "./deadline.js";
import { BarelogError, cancelled, hasCode } from "./errors.js";
import { count, json, object, optional, text } from "./json.js";
import { segment } from "./paths.js";
import { decodeOffset } from "./reports.js";
import type { Target } from "./target.js";

/** How long the ending of sessions may hold up a close. */
const ENDING_MS = 2000;

export interface Session {
  readonly id: string;
  /** How many appends it may have in flight. */
  readonly window: number;
  lastNumber: number;
}

/** An append, before it has a session and a number. */
export interface Append {
  readonly path: string;
  readonly content: Content;
}

const decodeOpened = json(object({ session: text, window: optional(count) }));

function decodeSession(body: Buffer): Session {
  const { session, window } = decodeOpened(body);
  if (!/^[!-~]{1,255}$/.test(session)) throw new TypeError("the session's id does not fit a header");
  return { id: session, window: window || 1, lastNumber: 0 };
}

export function inSession({ path, content }: Append, session: Session, number: number): Call<bigint> {
  const headers = { "barelog-session": session.id, "barelog-request": number };
  return { method: "POST", path, content, headers, replay: "guarded", decode: decodeOffset };
}

/** Whether the session of this append is of no further use. */
export function isSessionLost(error: unknown): error is BarelogError {
  return hasCode(error, "session_gone", "no_partition");
}

/** Sleeps before another try of something that is not stored, or throws if there is to be none. */
export async function backOffOrThrow(error: BarelogError, deadline: Deadline, round: number): Promise<void> {
  if (await deadline.backOff(round)) return;
  throw deadline.signal?.aborted ? cancelled(deadline.signal) : error;
}

/** While the partition has too many sessions, a `spare` one will do. */
export async function openSession(
  target: Target,
  deadline: Deadline,
  { ordered, spare }: { ordered?: true; spare?: () => Session | undefined },
): Promise<Session> {
  const path = target.path("/sessions", { ordered });
  const call: Call<Session> = {
    method: "POST",
    path,
    replay: "harmless",
    decode: decodeSession,
    yieldsToBusy: true,
  };
  for (let round = 0; ; round++) {
    try {
      return await target.send(call, deadline);
    } catch (error) {
      // An opening finds no partition when a deletion overtakes it.
      if (!hasCode(error, "busy", "no_partition")) throw error;
      await backOffOrThrow(error, deadline, round);
    }
    const session = spare?.();
    if (session) return session;
  }
}

/** A session that cannot be ended does no harm, since the server displaces it. */
export async function endSession(target: Target, { id }: Session): Promise<void> {
  const path = target.path(`/sessions/${segment("session", id)}`);
  try {
    await target.send({ method: "DELETE", path, replay: "harmless", decode: done }, new Deadline(ENDING_MS));
  } catch (error) {
    if (!(error instanceof BarelogError)) throw error;
  }
}
