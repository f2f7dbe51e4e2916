import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  connect,
  constants,
  type OutgoingHttpHeaders,
} from "node:http2";
import { Socket } from "node:net";
import type { SecureContext } from "node:tls";
import { onAbort } from "../abort.js";
import { Deadline } from "../deadline.js";
import type { Address } from "../roster.js";
import { Semaphore } from "../semaphore.js";
import { receive } from "./answer.js";
import { Keepalive } from "./keepalive.js";
import { type NoAnswer, type Result, reasonOf, unsent } from "./result.js";
import { openSocket } from "./socket.js";

/** As many as a server allows. More would wait inside Node, where they count as sent. */
const MAX_STREAMS = 1024;
/** A connection is replaced well before its stream ids run out. */
const LAST_STREAM_ID = 2 ** 30;
const STREAM_WINDOW = 16 << 20;
const CONNECTION_WINDOW = 64 << 20;
const FRAME_BYTES = 256 << 10;
/** Node resets streams once a connection has so many MB queued, and its default of 10 is one large record. */
const SESSION_MEMORY_MB = 1 << 20;
const MIN_PING_PATIENCE_MS = 4000;
/** A node gets a second more for each 4 MiB that are on their way to it. */
const BYTES_PER_MS = (4 << 20) / 1000;

/** What the connections of one client have in common. */
export interface Transport {
  readonly secureContext: SecureContext | undefined;
  readonly connectTimeoutMs: number;
  readonly attemptTimeoutMs: number;
  /** Aborted when the client closes. */
  readonly closed: AbortSignal;
}

export interface Request {
  readonly headers: OutgoingHttpHeaders;
  readonly body: Buffer | undefined;
  /** How long the node may be silent, if the connection has no load. */
  readonly silenceMs: number;
}

/** One HTTP/2 connection, which all calls to a node share. */
export class Connection {
  readonly #socket: Socket;
  readonly #session: ClientHttp2Session;
  readonly #keepalive: Keepalive;
  readonly #streams = new Semaphore(MAX_STREAMS);
  #openRequests = 0;
  #openBytes = 0;
  #goaway: { code: number; lastStreamId: number } | undefined;

  /** The kernel accepts connections for a paused process, so none is used until the node itself has spoken. */
  static async open(address: Address, transport: Transport): Promise<Connection | NoAnswer> {
    const deadline = new Deadline(transport.connectTimeoutMs, transport.closed);
    const socket = await openSocket(address, transport.secureContext, deadline);
    if (!(socket instanceof Socket)) return socket;
    let connection: Connection;
    try {
      connection = new Connection(socket, address, transport);
    } catch (error) {
      socket.destroy();
      return unsent(reasonOf(error));
    }
    const probe = { headers: { ":path": "/health" }, body: undefined, silenceMs: transport.connectTimeoutMs };
    const result = await connection.exchange(probe, deadline);
    if (result.kind === "answer") return connection;
    connection.#destroy("it did not answer");
    const mayNeedTls = result.kind !== "timeout" && !transport.secureContext;
    return unsent(`no answer in HTTP/2 (${result.reason})${mayNeedTls ? "; does it need https://?" : ""}`);
  }

  private constructor(socket: Socket, address: Address, transport: Transport) {
    const session = connect(`${transport.secureContext ? "https" : "http"}://${address.authority}`, {
      createConnection: () => socket,
      maxSessionMemory: SESSION_MEMORY_MB,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW, maxFrameSize: FRAME_BYTES },
    });
    this.#socket = socket;
    this.#session = session;
    this.#keepalive = new Keepalive(
      session,
      Math.max(MIN_PING_PATIENCE_MS, 2 * transport.attemptTimeoutMs),
      () => this.#openRequests > 0,
      () => this.#destroy("it answers no pings"),
    );
    // Each open request has a timer, which keeps the process alive. An idle connection must not.
    session.unref();
    // The streams report the error, each to its own call.
    session.on("error", () => {});
    session.on("goaway", (code, lastStreamId) => {
      this.#goaway = { code, lastStreamId };
    });
    session.once("connect", () => {
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW);
    });
    socket.once(
      "close",
      onAbort(transport.closed, () => this.#destroy("the client was closed")),
    );
  }

  get isOpen(): boolean {
    return !this.#session.closed && !this.#session.destroyed;
  }

  /** Sends the request at most once. */
  async exchange(request: Request, deadline: Deadline): Promise<Result> {
    if (!(await this.#streams.acquire(deadline))) return unsent("too many calls are in flight");
    const bytes = request.body?.length ?? 0;
    this.#openRequests++;
    this.#openBytes += bytes;
    try {
      if (deadline.isOver) return unsent("the deadline has passed");
      const stream = this.#start(request);
      if ("kind" in stream) return stream;
      const id = stream.id ?? 0;
      if (id > LAST_STREAM_ID) this.#session.close();
      this.#keepalive.start();
      const silenceMs = request.silenceMs + this.#openBytes / BYTES_PER_MS;
      const result = await receive(stream, silenceMs, deadline, this.#keepalive.heard);
      return result.kind !== "answer" && this.#wasRefused(id, stream.rstCode)
        ? unsent("it refused the request")
        : result;
    } finally {
      this.#openRequests--;
      this.#openBytes -= bytes;
      this.#streams.release();
    }
  }

  #start({ headers, body }: Request): ClientHttp2Stream | NoAnswer {
    let stream: ClientHttp2Stream;
    try {
      stream = this.#session.request(headers, { endStream: !body });
    } catch (error) {
      return unsent(reasonOf(error));
    }
    if (body) stream.end(body);
    return stream;
  }

  /** Whether the node has promised never to act on this stream. */
  #wasRefused(id: number, rstCode: number): boolean {
    if (this.#goaway && id > this.#goaway.lastStreamId) return true;
    // Node gives the code of a GOAWAY to every open stream, also to those that the node has taken.
    return rstCode === constants.NGHTTP2_REFUSED_STREAM && rstCode !== this.#goaway?.code;
  }

  #destroy(reason: string): void {
    this.#session.destroy(new Error(reason));
    // The session would wait for its last bytes to leave, which they never do if the node is paused.
    this.#socket.destroy();
  }
}
