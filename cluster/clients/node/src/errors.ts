/** Why a call failed. Later releases may add codes. */
export type ErrorCode =
  /** The roster, an option or an argument is not valid. */
  | "invalid"
  /** The call's signal was aborted. The error's `cause` is the signal's reason. */
  | "cancelled"
  /** The client or the producer is closed. */
  | "closed"
  /** No node answered before the deadline. */
  | "unreachable"
  /** Nodes answered, but none served the call before the deadline. */
  | "unavailable"
  /** The cluster had too much to do, up to the deadline. */
  | "busy"
  /** A write was sent, and no word of its outcome came back. */
  | "no_answer"
  /** The session of an append ended before its outcome was learnt. */
  | "session_gone"
  /** The partition's next offset is not the expected one. See `nextOffset`. */
  | "wrong_offset"
  /** The consumer's position is not the expected one. See `position`. */
  | "wrong_position"
  /** The partition with that id was deleted. */
  | "wrong_partition"
  /** A position or a trim lies past the end. See `nextOffset`. */
  | "out_of_range"
  /** The record was trimmed. See `firstOffset`. */
  | "trimmed"
  /** There is no partition of that name. */
  | "no_partition"
  /** No record has that offset yet. */
  | "no_record"
  /** The consumer has no position. */
  | "no_position"
  /** The change does not fit the state of the cluster or the partition. */
  | "conflict"
  /** A node that has the partition is out of space. */
  | "full"
  /** The record or the batch is over the server's limit. */
  | "too_large"
  /** No node in reach can read the record. See `lostUntil`. */
  | "damaged"
  /** The token is missing or wrong. */
  | "unauthorized"
  /** TLS failed with every node. */
  | "tls"
  /** The answer is not one that barelog-server gives. */
  | "protocol"
  /** A refusal for which this release has no code. */
  | "other";

/**
 * What became of a failed call. After `not_stored` nothing has changed or ever will, so it is safe to make
 * the call again. After `unknown` the write took effect once, or will, or never does.
 */
export type Outcome = "not_stored" | "unknown";

/** A failure, before its outcome is known. */
export interface Problem {
  readonly code: ErrorCode;
  readonly message: string;
  readonly cause?: unknown;
  readonly fields?: Pick<BarelogError, "nextOffset" | "firstOffset" | "position" | "lostUntil">;
}

const IN_DOUBT = " (the write may have taken effect)";

/** The failure of a call. Look at `outcome` before you repeat a write. */
export class BarelogError extends Error {
  /** Why the call failed. */
  readonly code: ErrorCode;
  /** Whether a write may have taken effect all the same. That of a read is always `not_stored`. */
  readonly outcome: Outcome;
  /** With `wrong_offset` and `out_of_range`: the partition's next offset. */
  declare readonly nextOffset?: bigint;
  /** With `trimmed`: the first offset that is kept. */
  declare readonly firstOffset?: bigint;
  /** With `wrong_position`: the position that is stored, if there is one. */
  declare readonly position?: bigint;
  /** With `damaged`, if every copy is lost: the offset to read on from. */
  declare readonly lostUntil?: bigint;

  /** @internal */
  constructor({ code, message, cause, fields }: Problem, doubtful = false) {
    super(doubtful ? message + IN_DOUBT : message, cause === undefined ? undefined : { cause });
    // Node's own APIs mark a cancellation by this name, and programs test for it.
    this.name = code === "cancelled" ? "AbortError" : "BarelogError";
    this.code = code;
    this.outcome = doubtful ? "unknown" : "not_stored";
    Object.assign(this, fields);
  }
}

export function invalid(message: string): BarelogError {
  return new BarelogError({ code: "invalid", message });
}

export function cancelled(signal: AbortSignal, doubtful = false): BarelogError {
  return new BarelogError(
    { code: "cancelled", message: "the call was cancelled", cause: signal.reason },
    doubtful,
  );
}

/** The error of a record that cannot be stored because an earlier one has failed. */
export function consequence(cause: BarelogError, doubtful = false): BarelogError {
  const message = `an earlier record has ended the producer: ${cause.message.replace(IN_DOUBT, "")}`;
  return new BarelogError({ code: cause.code, message, cause }, doubtful);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is BarelogError {
  return error instanceof BarelogError && codes.includes(error.code);
}
