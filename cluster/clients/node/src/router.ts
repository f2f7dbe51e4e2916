import type { OutgoingHttpHeaders } from "node:http2";
import type { Call } from "./call.js";
import { Deadline } from "./deadline.js";
import { BarelogError, cancelled, type ErrorCode, invalid, type Problem } from "./errors.js";
import type { CallOptions, ClientOptions } from "./options.js";
import { withQuery } from "./paths.js";
import { parseAddress, parseRoster } from "./roster.js";
import { planPass, Route, type RouteMemory } from "./route.js";
import type { Request } from "./transport/connection.js";
import { Node } from "./transport/node.js";
import { trust } from "./transport/socket.js";
import { checkDuration } from "./validate.js";
import { judge, summarize, type Verdict } from "./verdict.js";

const MAX_DOUBLINGS = 2;
/** Only a primary refuses a call in these ways. */
const FROM_PRIMARY: readonly ErrorCode[] = [
  "no_position",
  "no_record",
  "out_of_range",
  "trimmed",
  "wrong_offset",
  "wrong_position",
];

/** Takes each call to the node that can serve it, in passes over the roster. */
export class Router {
  readonly #nodes: readonly Node[];
  readonly #authorization: string | undefined;
  readonly #deadlineMs: number;
  readonly #attemptTimeoutMs: number;
  readonly #closing = new AbortController();

  constructor(roster: string, options: ClientOptions) {
    const { token, ca, deadlineMs = 30_000, attemptTimeoutMs = 2000, connectTimeoutMs = 1000 } = options;
    const { scheme, addresses } = parseRoster(roster);
    if (scheme === "http" && ca !== undefined)
      throw invalid("ca is given, but http:// has no TLS; use https://");
    if (token !== undefined && !/^[!-~]+(?: +[!-~]+)*$/.test(token)) {
      throw invalid("the token must be one line of ASCII, not empty, with no white space at its ends");
    }
    this.#authorization = token && `Bearer ${token}`;
    this.#deadlineMs = checkDuration("deadlineMs", deadlineMs);
    this.#attemptTimeoutMs = checkDuration("attemptTimeoutMs", attemptTimeoutMs);
    const transport = {
      secureContext: scheme === "https" ? trust(ca) : undefined,
      connectTimeoutMs: checkDuration("connectTimeoutMs", connectTimeoutMs),
      attemptTimeoutMs,
      closed: this.#closing.signal,
    };
    this.#nodes = addresses.map((address) => new Node(address, transport));
  }

  /** The deadline of a call that begins now, and may spend `waitMs` in a long poll. */
  deadline({ deadlineMs = this.#deadlineMs, signal }: CallOptions = {}, waitMs = 0): Deadline {
    return new Deadline(checkDuration("deadlineMs", deadlineMs) + waitMs, signal);
  }

  /** `wasDoubtful` says that an attempt of this very request, made before, may have taken effect. */
  async send<T>(call: Call<T>, memory: RouteMemory, deadline: Deadline, wasDoubtful = false): Promise<T> {
    const problems = new Map<string, Problem>();
    let doubtful = wasDoubtful;
    let timeouts = 0;
    let forwarder: Node | undefined;

    this.#throwIfEnded(deadline, doubtful);
    for (let round = 0; ; round++) {
      const remembered = memory.route?.isCurrent ? memory.route : undefined;
      const pass = planPass(this.#nodes, forwarder ? new Route(forwarder, true) : remembered);
      forwarder = undefined;

      for (let route = pass.shift(); route; route = deadline.allowsRetry ? pass.shift() : undefined) {
        const result = await route.node.attempt(this.#request(call, route, timeouts), deadline);
        const verdict = judge(result, call.decode);
        if ("value" in verdict) {
          memory.route = route;
          return verdict.value;
        }
        const { problem, hint } = verdict;
        doubtful ||= verdict.doubtful && call.replay !== "harmless";
        if (result.kind === "timeout") timeouts++;
        if (verdict.retriable) this.#throwIfEnded(deadline, doubtful);
        if (!verdict.retriable || (doubtful && call.replay === "never")) {
          if (FROM_PRIMARY.includes(problem.code)) memory.route = route;
          // A session repeats its first answer, so after wrong_offset no earlier attempt was stored either.
          throw new BarelogError(problem, doubtful && (verdict.doubtful || problem.code !== "wrong_offset"));
        }
        problems.set(route.node.address.authority, problem);
        if (hint !== undefined && !this.#follow(hint, pass)) forwarder = route.node;
      }

      const summary = summarize(problems);
      const isHopeless = summary.code === "tls" || (summary.code === "busy" && call.yieldsToBusy);
      const retries = !isHopeless && (await deadline.backOff(round));
      this.#throwIfEnded(deadline, doubtful);
      if (!retries) throw new BarelogError(summary, doubtful);
    }
  }

  /** Makes one attempt. */
  async sendOnce<T>(call: Call<T>, route: Route, deadline: Deadline): Promise<Verdict<T>> {
    return judge(await route.node.attempt(this.#request(call, route, 0), deadline), call.decode);
  }

  /** Drops the connections, and fails all calls. */
  close(): void {
    this.#closing.abort();
  }

  #throwIfEnded({ signal }: Deadline, doubtful: boolean): void {
    if (signal?.aborted) throw cancelled(signal, doubtful);
    if (this.#closing.signal.aborted) {
      throw new BarelogError({ code: "closed", message: "the client is closed; make a new one" }, doubtful);
    }
  }

  /** Moves the hinted node to the front, if the pass has yet to try it. Returns whether the roster has it. */
  #follow(hint: string, pass: Route[]): boolean {
    const authority = parseAddress(hint)?.authority;
    const hinted = this.#nodes.find(({ address }) => address.authority === authority);
    pass.sort((a, b) => Number(b.node === hinted) - Number(a.node === hinted));
    return hinted !== undefined;
  }

  #request(call: Call<unknown>, route: Route, timeouts: number): () => Request {
    return () => {
      const { method, path, content, pollUntil, replay } = call;
      const waitMs = pollUntil === undefined ? 0 : Math.max(0, Math.ceil(pollUntil - performance.now()));
      const headers: OutgoingHttpHeaders = {
        ":method": method,
        ":path": waitMs > 0 ? withQuery(path, { wait_ms: waitMs }) : path,
        ...call.headers,
      };
      if (content) {
        headers["content-type"] = content.type;
        // With this, no server can take the body of a cancelled request for a whole one.
        headers["content-length"] = content.bytes.length;
      }
      if (!route.forwards) headers["barelog-forward"] = "no";
      if (this.#authorization) headers.authorization = this.#authorization;
      // If no other node may be asked, a timeout gains nothing. Pings find out a node that has died.
      const timeoutMs = replay === "never" ? Number.POSITIVE_INFINITY : this.#attemptTimeoutMs;
      const silenceMs = timeoutMs * 2 ** Math.min(timeouts, MAX_DOUBLINGS) + waitMs;
      return { headers, body: content?.bytes, silenceMs };
    };
  }
}
