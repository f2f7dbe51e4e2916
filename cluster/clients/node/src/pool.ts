import type { Deadline } from "./deadline.js";
import { BarelogError, cancelled } from "./errors.js";
import { Semaphore } from "./semaphore.js";
import {
  type Append,
  backOffOrThrow,
  endSession,
  inSession,
  isSessionLost,
  openSession,
  type Session,
} from "./session.js";
import type { Target } from "./target.js";

/** A quarter of what a partition keeps for all its clients. */
const MAX_SESSIONS = 256;

/** A partition's sessions, each of which has one append in flight at most. */
export class SessionPool {
  readonly target: Target;
  readonly #permits = new Semaphore(MAX_SESSIONS);
  /** A stack, so that the server displaces the sessions that a burst has left over. */
  readonly #idle: Session[] = [];

  constructor(target: Target) {
    this.target = target;
  }

  /** Returns the offset of the first record. */
  async append(append: Append, deadline: Deadline): Promise<bigint> {
    if (!(await this.#permits.acquire(deadline))) {
      if (deadline.signal?.aborted) throw cancelled(deadline.signal);
      throw new BarelogError({
        code: "busy",
        message: "the partition's other appends took up the deadline; make fewer at once",
      });
    }
    let session = this.#idle.pop();
    try {
      for (let round = 0; ; round++) {
        session ??= await openSession(this.target, deadline, { spare: () => this.#idle.pop() });
        try {
          return await this.target.send(inSession(append, session, ++session.lastNumber), deadline);
        } catch (error) {
          if (!isSessionLost(error)) throw error;
          session = undefined;
          // Another session would not know whether this one has stored it.
          if (error.outcome === "unknown") throw error;
          await backOffOrThrow(error, deadline, round);
        }
      }
    } finally {
      if (session) this.#idle.push(session);
      this.#permits.release();
    }
  }

  async endIdleSessions(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((session) => endSession(this.target, session)));
  }
}
