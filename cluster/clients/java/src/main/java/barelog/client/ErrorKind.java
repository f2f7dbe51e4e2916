package barelog.client;

/**
 * Why a call failed. A write's outcome is a matter apart: see {@link BarelogException#isUnknown}.
 * Later releases may add kinds.
 */
public enum ErrorKind {
  /** The server found an argument not valid. */
  INVALID,
  /** The call was cancelled or interrupted, or its client was closed. */
  CANCELLED,
  /** No node answered before the deadline. */
  UNREACHABLE,
  /** Nodes answered, but none served the call before the deadline. */
  UNAVAILABLE,
  /** The cluster had too much to do, up to the deadline. */
  BUSY,
  /** A write was sent, and no word of its outcome came back. */
  NO_ANSWER,
  /** The session of an append ended before its outcome was learnt. */
  SESSION_GONE,
  /** An append would not have got its offset. See {@link BarelogException#nextOffset}. */
  WRONG_OFFSET,
  /** A consumer's position is not the expected one. See {@link BarelogException#position}. */
  WRONG_POSITION,
  /** The partition with that id was deleted. */
  WRONG_PARTITION,
  /** A position or a trim lies past the end. See {@link BarelogException#nextOffset}. */
  OUT_OF_RANGE,
  /** The record is gone. See {@link BarelogException#firstOffset}. */
  TRIMMED,
  /** There is no partition of that name. */
  NO_PARTITION,
  /** No record has that offset yet. */
  NO_RECORD,
  /** The consumer has no position. */
  NO_POSITION,
  /** The change cannot be made in the cluster's present state. */
  CONFLICT,
  /** A node that has the partition is out of space. */
  FULL,
  /** The record or the batch is over the server's limit. */
  TOO_LARGE,
  /** No node in reach can read the record. See {@link BarelogException#lostUntil}. */
  DAMAGED,
  /** The token is missing or wrong. */
  UNAUTHORIZED,
  /** TLS failed with every node, as it does when their certificates are not trusted. */
  TLS,
  /** The answer is not one that a barelog server gives. */
  PROTOCOL,
  /** A failure for which this release has no kind. */
  OTHER
}
