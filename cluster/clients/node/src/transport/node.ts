import type { Deadline } from "../deadline.js";
import type { Address } from "../roster.js";
import { Connection, type Request, type Transport } from "./connection.js";
import { type NoAnswer, type Result, unsent } from "./result.js";

/** One node of the roster, and the one connect that all its callers share. */
export class Node {
  readonly address: Address;
  /** Whether the latest attempt on it, by any call, got no answer. */
  isSilent = false;
  readonly #transport: Transport;
  #connection: Connection | undefined;
  #connecting: Promise<Connection | NoAnswer> | undefined;

  constructor(address: Address, transport: Transport) {
    this.address = address;
    this.#transport = transport;
  }

  /** Sends the request at most once. It is built when there is a connection, since that may take time. */
  async attempt(request: () => Request, deadline: Deadline): Promise<Result> {
    const connection = this.#connection?.isOpen
      ? this.#connection
      : ((await deadline.race(this.#connect())) ?? unsent("no connection in time"));
    const result =
      connection instanceof Connection ? await connection.exchange(request(), deadline) : connection;
    // A cancelled attempt says nothing of the node.
    if (!deadline.signal?.aborted) this.isSilent = result.kind !== "answer";
    return result;
  }

  /** It belongs to no call, so no cancellation ends it. */
  #connect(): Promise<Connection | NoAnswer> {
    this.#connecting ??= Connection.open(this.address, this.#transport)
      .then((result) => {
        if (result instanceof Connection) this.#connection = result;
        return result;
      })
      .finally(() => {
        this.#connecting = undefined;
      });
    return this.#connecting;
  }
}
