import { onAbort } from "../abort.js";
import { after } from "../deadline.js";
import { BarelogError, cancelled, consequence, hasCode } from "../errors.js";
import type { CallOptions } from "../options.js";
import type { Route } from "../route.js";
import {
  backOffOrThrow,
  endSession,
  inSession,
  isSessionLost,
  openSession,
  type Session,
} from "../session.js";
import type { Target } from "../target.js";
import type { Batch } from "./batch.js";
import type { Intake } from "./intake.js";

/** No further batch is sent while so many bytes await their answers. */
const WINDOW_BYTES = 16 << 20;

/** The one attempt of a batch in the pipeline. */
interface Flight {
  readonly batch: Batch;
  result?: bigint | "failed";
}

/**
 * Takes a producer's batches to the primary, in an ordered session.
 *
 * The oldest batch is an ordinary call, with all its retries. Once that is stored, the others follow it with
 * one attempt each and without waiting. If one of those fails, it is the oldest, and all begins again.
 */
export class Sender {
  readonly #target: Target;
  readonly #intake: Intake;
  readonly #options: CallOptions;
  /** The batches that were taken and have no outcome yet, oldest first. */
  #pending: Batch[] = [];
  /** Its last number is that of the batch before the oldest. */
  #session: Session | undefined;
  /** The largest batch that the server is not known to refuse. */
  #limit = Number.POSITIVE_INFINITY;

  constructor(target: Target, intake: Intake, options: CallOptions) {
    this.#target = target;
    this.#intake = intake;
    this.#options = options;
  }

  /** Ends when the intake is drained, or a record has failed. It never rejects. */
  async run(): Promise<void> {
    const unsubscribe = onAbort(this.#options.signal, this.#intake.changed.wake);
    try {
      await this.#deliver();
    } catch (cause) {
      const doubtful = this.#pending[0]?.doubtful;
      const unexpected = { code: "other", message: `the producer has failed: ${cause}`, cause } as const;
      this.#fail(cause instanceof BarelogError ? cause : new BarelogError(unexpected, doubtful));
    }
    unsubscribe();
    await this.#endSession();
  }

  async #deliver(): Promise<void> {
    const { signal } = this.#options;
    for (;;) {
      const oldest = this.#batchAt(0);
      if (!oldest && this.#intake.isDrained) return;
      if (signal?.aborted) throw cancelled(signal, oldest?.doubtful);
      if (oldest) {
        const session = await this.#store(oldest);
        const { route } = this.#target.memory;
        if (session && route) await this.#pipeline(session, route);
      } else {
        await this.#intake.changed.wait();
      }
    }
  }

  /** The batch after so many that are in flight, if it is time to send one. */
  #batchAt(inFlight: number): Batch | undefined {
    if (inFlight === this.#pending.length) {
      for (const part of this.#intake.take(inFlight > 0)?.split(this.#limit) ?? []) this.#pending.push(part);
    }
    return this.#pending[inFlight];
  }

  /** Returns the session that has stored the oldest batch, or nothing if the batches had to be split. */
  async #store(oldest: Batch): Promise<Session | undefined> {
    const deadline = this.#target.router.deadline(this.#options);
    for (let round = 0; ; round++) {
      this.#session ??= await openSession(this.#target, deadline, { ordered: true });
      const session = this.#session;
      const call = inSession(oldest.toAppend(this.#target), session, session.lastNumber + 1);
      try {
        this.#complete(session, oldest, await this.#target.send(call, deadline, oldest.doubtful));
        return session;
      } catch (error) {
        oldest.doubtful = !(error instanceof BarelogError) || error.outcome === "unknown";
        if (oldest.doubtful) throw error;
        // The session stores no later batch without this one, so another session may take them all.
        for (const batch of this.#pending) batch.doubtful = false;
        if (hasCode(error, "too_large") && oldest.count > 1) {
          this.#limit = oldest.body.length / 2;
          this.#pending = this.#pending.flatMap((batch) => batch.split(this.#limit));
          await this.#endSession();
          return undefined;
        }
        if (!isSessionLost(error)) throw error;
        this.#session = undefined;
        await backOffOrThrow(error, deadline, round);
      }
    }
  }

  /** Keeps the window full, until an attempt fails, the route expires or the last batch is stored. */
  async #pipeline(session: Session, route: Route): Promise<void> {
    const intake = this.#intake;
    const flights: Flight[] = [];
    const cancel = new AbortController();
    let bytes = 0;
    const hasRoom = (): boolean => flights.length < session.window && bytes < WINDOW_BYTES && route.isCurrent;
    try {
      for (;;) {
        for (let first = flights[0]; typeof first?.result === "bigint"; first = flights[0]) {
          flights.shift();
          bytes -= first.batch.body.length;
          this.#complete(session, first.batch, first.result);
        }
        if (flights[0]?.result === "failed" || this.#options.signal?.aborted) return;

        while (hasRoom()) {
          const batch = this.#batchAt(flights.length);
          if (!batch) break;
          const flight = { batch };
          flights.push(flight);
          bytes += batch.body.length;
          void this.#fly(flight, session, session.lastNumber + flights.length, route, cancel.signal);
        }
        if (flights.length === 0 && (intake.isDrained || !route.isCurrent)) return;

        const due = hasRoom() ? intake.due : undefined;
        const linger = due === undefined ? undefined : after(due - performance.now(), intake.changed.wake);
        await intake.changed.wait();
        clearTimeout(linger);
      }
    } finally {
      cancel.abort();
    }
  }

  async #fly(
    flight: Flight,
    session: Session,
    number: number,
    route: Route,
    signal: AbortSignal,
  ): Promise<void> {
    const { batch } = flight;
    const { router } = this.#target;
    const wasDoubtful = batch.doubtful;
    batch.doubtful = true;
    const call = inSession(batch.toAppend(this.#target), session, number);
    const verdict = await router.sendOnce(call, route, router.deadline({ ...this.#options, signal }));
    // A cancelled attempt stays doubtful, and its batch may be in another attempt by now.
    if (signal.aborted) return;
    if ("value" in verdict) {
      flight.result = verdict.value;
    } else {
      flight.result = "failed";
      batch.doubtful = wasDoubtful || verdict.doubtful;
    }
    this.#intake.changed.wake();
  }

  #complete(session: Session, oldest: Batch, offset: bigint): void {
    this.#pending.shift();
    session.lastNumber++;
    oldest.settle(offset);
    this.#intake.release(oldest);
  }

  /** The error is that of the oldest batch. */
  #fail(error: BarelogError): void {
    this.#intake.fail(error);
    for (let batch = this.#intake.take(false); batch; batch = this.#intake.take(false))
      this.#pending.push(batch);
    const [oldest, ...later] = this.#pending.splice(0);
    const unknown = consequence(error, error.outcome === "unknown");
    const notStored = consequence(error);
    oldest?.settle(error);
    for (const batch of later) batch.settle(batch.doubtful ? unknown : notStored);
  }

  async #endSession(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    if (session) await endSession(this.#target, session);
  }
}
