import type { ClientHttp2Session } from "node:http2";

const TICK_MS = 250;
const PING_AFTER_MS = 1000;

/**
 * Finds out a connection that has gone silent. It counts ticks and not time, so that a program that blocks
 * its event loop does not take that for the node's silence.
 */
export class Keepalive {
  readonly #session: ClientHttp2Session;
  readonly #patienceMs: number;
  readonly #isInUse: () => boolean;
  readonly #giveUp: () => void;
  #silentMs = 0;
  #ticker: NodeJS.Timeout | undefined;

  constructor(session: ClientHttp2Session, patienceMs: number, isInUse: () => boolean, giveUp: () => void) {
    this.#session = session;
    this.#patienceMs = patienceMs;
    this.#isInUse = isInUse;
    this.#giveUp = giveUp;
  }

  /** It stops by itself when the connection is idle. */
  start(): void {
    this.#ticker ??= setInterval(() => this.#tick(), TICK_MS).unref();
  }

  readonly heard = (): void => {
    this.#silentMs = 0;
  };

  #tick(): void {
    const awaitsPing = this.#silentMs >= PING_AFTER_MS;
    if (this.#session.destroyed || !(awaitsPing || this.#isInUse())) {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
      this.#silentMs = 0;
      return;
    }
    this.#silentMs += TICK_MS;
    if (this.#silentMs === PING_AFTER_MS) {
      this.#session.ping((error) => {
        if (!error) this.heard();
      });
    } else if (this.#silentMs >= PING_AFTER_MS + this.#patienceMs) {
      this.#giveUp();
    }
  }
}
