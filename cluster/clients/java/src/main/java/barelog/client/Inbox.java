package barelog.client;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * The records that a consumer has read ahead, and its position among them. The loop adds, and the
 * user's threads take.
 */
final class Inbox {
  /** With the range that the user works on, this makes three. */
  private static final int MAX_RANGES = 2;

  private final Runnable wakeReader;
  private final Deque<List<StoredRecord>> ranges = new ArrayDeque<>();

  /** How many records of the first range were taken. */
  private int taken;

  private long position;
  private BarelogException failure;

  /** The future that waits for records, or null. */
  private Delivery delivery;

  /**
   * Records count as taken only once the future has completed with them. So the future itself
   * decides a race with a cancellation or a timeout, and no record is lost in one.
   */
  private static final class Delivery extends CompletableFuture<List<StoredRecord>> {
    private List<StoredRecord> offered;

    @Override
    public boolean cancel(boolean mayInterruptIfRunning) {
      completeExceptionally(
          Call.cancellation(new BarelogException(ErrorKind.CANCELLED, "the wait was cancelled")));
      return isCancelled();
    }
  }

  Inbox(long position, Runnable wakeReader) {
    this.position = position;
    this.wakeReader = wakeReader;
  }

  synchronized boolean wantsMore() {
    return failure == null && ranges.size() < MAX_RANGES;
  }

  synchronized void add(List<StoredRecord> range) {
    if (failure == null) {
      ranges.add(range);
      announce();
    }
  }

  /** The failure comes after the records that it has. */
  synchronized void fail(BarelogException cause) {
    if (failure == null) {
      failure = cause;
      announce();
    }
  }

  /** The failure comes at once. */
  synchronized void close(BarelogException cause) {
    ranges.clear();
    fail(cause);
  }

  synchronized long position() {
    settle();
    return position;
  }

  synchronized StoredRecord takeOne() {
    await(Long.MAX_VALUE);
    StoredRecord record = ranges.element().get(taken);
    pass(record, 1);
    return record;
  }

  /** There are none if the time passes first. */
  synchronized List<StoredRecord> takeAll(long nanos) {
    if (!await(nanos)) {
      return List.of();
    }
    List<StoredRecord> records = rest();
    pass(records.get(records.size() - 1), records.size());
    return records;
  }

  synchronized CompletableFuture<List<StoredRecord>> takeAllLater() {
    requireNoDelivery();
    Delivery next = new Delivery();
    delivery = next;
    next.whenComplete((records, thrown) -> settle());
    announce();
    return next;
  }

  private boolean await(long nanos) {
    long start = System.nanoTime();
    requireNoDelivery();
    // A consumer that lags never waits, and would otherwise never notice.
    if (Thread.currentThread().isInterrupted()) {
      throw BarelogException.interrupted(new InterruptedException(), false);
    }
    while (ranges.isEmpty()) {
      long left = nanos - (System.nanoTime() - start);
      if (failure != null) {
        throw failure.here();
      }
      if (left <= 0) {
        return false;
      }
      try {
        TimeUnit.NANOSECONDS.timedWait(this, left);
      } catch (InterruptedException e) {
        throw BarelogException.interrupted(e, false);
      }
      requireNoDelivery();
    }
    return true;
  }

  private void requireNoDelivery() {
    settle();
    if (delivery != null) {
      throw new IllegalStateException("a future awaits the next records; wait for it or cancel it");
    }
  }

  private void announce() {
    notifyAll();
    Delivery waiting = delivery;
    if (waiting == null || waiting.offered != null) {
      return;
    }
    if (!ranges.isEmpty()) {
      List<StoredRecord> records = rest();
      waiting.offered = records;
      Loop.WORKERS.execute(() -> waiting.complete(records));
    } else if (failure != null) {
      BarelogException cause = failure;
      Loop.WORKERS.execute(() -> waiting.completeExceptionally(cause));
    }
  }

  private synchronized void settle() {
    if (delivery == null || !delivery.isDone()) {
      return;
    }
    List<StoredRecord> offered = delivery.offered;
    if (offered != null && !delivery.isCompletedExceptionally() && delivery.join() == offered) {
      pass(offered.get(offered.size() - 1), offered.size());
    }
    delivery = null;
  }

  private List<StoredRecord> rest() {
    List<StoredRecord> first = ranges.element();
    return first.subList(taken, first.size());
  }

  private void pass(StoredRecord last, int count) {
    position = last.offset() + 1;
    taken += count;
    if (!ranges.isEmpty() && taken == ranges.element().size()) {
      ranges.remove();
      taken = 0;
      wakeReader.run();
    }
  }
}
