package barelog.client;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;

/**
 * Stores records in one partition, each once and in the order of {@link #send}, also across
 * failovers. It sends them in batches, of which many are in flight. Other writers' records may fall
 * between. Threads may share it.
 *
 * <p>The first record that fails ends the producer, and all later ones fail too. So the partition
 * has the records up to some point, and none after it. A record fails when the cluster refuses it,
 * or is away until the deadline.
 */
public final class Producer implements AutoCloseable {
  private final Accumulator accumulator;
  private final CountDownLatch stopped;

  private Producer(Sender sender) {
    accumulator = sender.accumulator();
    stopped = sender.stopped();
  }

  /**
   * Copies a record into the buffer, and blocks only while that is full. If this throws, the record
   * is not stored.
   */
  public Receipt send(byte[] record) {
    return accumulator.add(record);
  }

  /**
   * Waits until all records so far are stored, or throws the failure of the first that is not. An
   * interrupt ends only the wait, and so counts as unknown.
   */
  public void flush() {
    Receipt last = accumulator.lastReceipt();
    try {
      if (last != null) {
        last.offset();
      }
    } catch (BarelogException e) {
      BarelogException first = accumulator.failure();
      throw first == null ? e : first.here();
    }
  }

  /** Does {@link #flush} without blocking. To cancel the future ends only the wait. */
  public CompletableFuture<Void> flushAsync() {
    Receipt last = accumulator.lastReceipt();
    CompletableFuture<Void> flushed = new CompletableFuture<>();
    (last == null ? CompletableFuture.completedFuture(0L) : last.offsetAsync())
        .whenComplete(
            (offset, thrown) -> {
              if (thrown == null) {
                flushed.complete(null);
              } else {
                flushed.completeExceptionally(accumulator.failure());
              }
            });
    return flushed;
  }

  /** Takes no more records, ends the session once all have outcomes, and throws as a flush does. */
  @Override
  public void close() {
    accumulator.close();
    try {
      stopped.await();
    } catch (InterruptedException e) {
      throw BarelogException.interrupted(e, true);
    }
    flush();
  }

  /** The options of a producer. */
  public static final class Builder {
    private final Loop loop;
    private final Directory directory;
    private final PartitionPath path;
    private final Duration deadline;
    private long bufferBytes = 32 << 20;

    Builder(Loop loop, Directory directory, PartitionPath path, Duration deadline) {
      this.loop = loop;
      this.directory = directory;
      this.path = path;
      this.deadline = deadline;
    }

    /** Sets how many bytes may await their outcomes before a send blocks. Default: 32 MiB. */
    public Builder bufferBytes(long bytes) {
      bufferBytes = Arguments.notNegative("a number of bytes", bytes);
      return this;
    }

    /** Makes the producer. Its first record makes the partition, if there is none. */
    public Producer build() {
      return new Producer(new Sender(loop, directory, path, deadline, bufferBytes));
    }
  }
}
