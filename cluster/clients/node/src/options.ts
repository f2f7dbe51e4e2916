/** The settings of a client. */
export interface ClientOptions {
  /** The cluster's token. It goes only to the roster's nodes; with `http://`, in clear text. */
  token?: string | undefined;
  /** Certificates in PEM, which the client trusts in place of Node's roots. */
  ca?: string | Uint8Array | undefined;
  /** How long a call may take, with all its retries. 30,000 by default. */
  deadlineMs?: number | undefined;
  /** How long one node may take to answer before the next is asked. 2,000 by default. */
  attemptTimeoutMs?: number | undefined;
  /** How long a connection and its first answer may take. 1,000 by default. */
  connectTimeoutMs?: number | undefined;
}

/** What everything that waits takes. */
export interface AbortOptions {
  /** Cancels the call, which then fails with the code `cancelled` and a truthful `outcome`. */
  signal?: AbortSignal | undefined;
}

/** What every call to the cluster takes. */
export interface CallOptions extends AbortOptions {
  /** How long this call may take, in place of the client's `deadlineMs`. */
  deadlineMs?: number | undefined;
}
