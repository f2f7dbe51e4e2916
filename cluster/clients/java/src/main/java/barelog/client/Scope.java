package barelog.client;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;

/**
 * What all steps of one call share: its deadline, its backoff, its cancellation and its doubt.
 *
 * <p>Any thread may cancel. A write departs under the same lock, so a cancellation that says "not
 * stored" also keeps the write from leaving.
 */
final class Scope {
  private static final long FIRST_BACKOFF = Duration.ofMillis(10).toNanos();
  private static final long MAX_BACKOFF = Duration.ofMillis(200).toNanos();
  private static final long MAX_MARGIN = Duration.ofMillis(250).toNanos();

  private final Loop loop;
  private final long end;

  /** No retry begins later. Cut off at once, it would turn "not stored" into "unknown". */
  private final long lastStart;

  private long backoff = FIRST_BACKOFF;
  private CompletableFuture<?> step;

  private BarelogException cancellation;
  private boolean doubtful;
  private boolean writeInFlight;

  Scope(Loop loop, Duration time) {
    this.loop = loop;
    end = System.nanoTime() + time.toNanos();
    lastStart = end - Math.min(MAX_MARGIN, time.toNanos() / 4);
  }

  Loop loop() {
    return loop;
  }

  long nanosLeft() {
    return end - System.nanoTime();
  }

  boolean mayRetry() {
    return lastStart - System.nanoTime() > 0;
  }

  /** Makes this the step that the call waits for, which a cancellation then fails. */
  <T> CompletableFuture<T> await(CompletableFuture<T> next) {
    step = next;
    failStepIfCancelled();
    return next;
  }

  /** Sleeps, and then gives whether there is time for another try. */
  CompletableFuture<Boolean> backOff() {
    long pause = ThreadLocalRandom.current().nextLong(backoff / 2, backoff);
    backoff = Math.min(MAX_BACKOFF, backoff * 2);
    CompletableFuture<Boolean> slept = new CompletableFuture<>();
    loop.schedule(Math.min(pause, lastStart - System.nanoTime()), () -> slept.complete(mayRetry()));
    return await(slept);
  }

  /** Returns the call's failure, which says whether its write is in doubt. */
  synchronized BarelogException cancel(String why) {
    if (cancellation == null) {
      cancellation = new BarelogException(ErrorKind.CANCELLED, why, isInDoubt(), null, null);
      loop.execute(this::failStepIfCancelled);
    }
    return cancellation;
  }

  /** Returns whether a request may leave now. */
  synchronized boolean depart(boolean isWrite) {
    if (cancellation != null) {
      return false;
    }
    writeInFlight |= isWrite;
    return true;
  }

  /** Notes that an attempt of a write has failed. */
  synchronized void writeFailed(boolean isDoubtful) {
    writeInFlight = false;
    doubtful |= isDoubtful;
  }

  /** Notes that the attempts so far are proved to have stored nothing. */
  synchronized void clearDoubt() {
    doubtful = false;
  }

  synchronized boolean isInDoubt() {
    return doubtful || writeInFlight;
  }

  private void failStepIfCancelled() {
    BarelogException failure;
    synchronized (this) {
      failure = cancellation;
    }
    if (failure != null && step != null) {
      step.completeExceptionally(failure);
    }
  }
}
