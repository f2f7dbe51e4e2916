package barelog.client;

import java.util.OptionalLong;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;

/** A call's failure. Ask {@link #isUnknown} before you act on that of a write. */
public final class BarelogException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final ErrorKind kind;
  private final boolean unknown;

  /** The one offset that comes with this kind of failure, or null. */
  private final Long offset;

  BarelogException(ErrorKind kind, String message) {
    this(kind, message, false, null, null);
  }

  BarelogException(ErrorKind kind, String message, boolean unknown, Long offset, Throwable cause) {
    super(message, cause);
    this.kind = kind;
    this.unknown = unknown;
    this.offset = offset;
  }

  /**
   * Finds the failure in what a future has thrown, or has passed to a callback. That includes the
   * {@link CancellationException} of a call whose own future was cancelled. What did not come from
   * the client, such as the exception of {@code orTimeout}, counts as unknown.
   */
  public static BarelogException from(Throwable thrown) {
    Throwable inner = thrown;
    while (inner.getCause() != null
        && (inner instanceof CompletionException
            || inner instanceof ExecutionException
            || inner instanceof CancellationException)) {
      inner = inner.getCause();
    }
    if (inner instanceof BarelogException failure) {
      return failure;
    }
    ErrorKind kind = inner instanceof CancellationException ? ErrorKind.CANCELLED : ErrorKind.OTHER;
    return new BarelogException(kind, inner.toString(), true, null, inner);
  }

  /** Returns why the call failed. */
  public ErrorKind kind() {
    return kind;
  }

  /**
   * Returns whether the write may have taken effect, or may yet. If not, it is <em>not stored</em>:
   * it has changed nothing and never will, so it is safe to make it again. A read is never unknown.
   */
  public boolean isUnknown() {
    return unknown;
  }

  /** Returns the partition's next offset, for {@code WRONG_OFFSET} and {@code OUT_OF_RANGE}. */
  public OptionalLong nextOffset() {
    return offsetIf(kind == ErrorKind.WRONG_OFFSET || kind == ErrorKind.OUT_OF_RANGE);
  }

  /** Returns the first offset that is kept, for {@code TRIMMED}. */
  public OptionalLong firstOffset() {
    return offsetIf(kind == ErrorKind.TRIMMED);
  }

  /** Returns the position that the consumer has, if any, for {@code WRONG_POSITION}. */
  public OptionalLong position() {
    return offsetIf(kind == ErrorKind.WRONG_POSITION);
  }

  /** Returns the offset to read on from, for {@code DAMAGED}, if every copy is lost. */
  public OptionalLong lostUntil() {
    return offsetIf(kind == ErrorKind.DAMAGED);
  }

  @Override
  public String getMessage() {
    return unknown ? reason() + " (the write may have taken effect)" : reason();
  }

  /** The message, without the outcome. */
  String reason() {
    return super.getMessage();
  }

  BarelogException unknownIf(boolean isUnknown) {
    return new BarelogException(kind, reason(), isUnknown, offset, getCause());
  }

  /** The same failure, with the stack of the thread that is about to throw it. */
  BarelogException here() {
    return unknownIf(unknown);
  }

  /** The failure of a record that comes after the one with this failure. */
  BarelogException ofLaterRecord() {
    return new BarelogException(kind, "an earlier record has failed: " + reason());
  }

  /** Keeps the thread interrupted, for those further up its stack. */
  static BarelogException interrupted(InterruptedException cause, boolean unknown) {
    Thread.currentThread().interrupt();
    return new BarelogException(
        ErrorKind.CANCELLED, "the thread was interrupted", unknown, null, cause);
  }

  private OptionalLong offsetIf(boolean applies) {
    return applies && offset != null ? OptionalLong.of(offset) : OptionalLong.empty();
  }
}
