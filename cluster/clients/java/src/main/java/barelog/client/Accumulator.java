package barelog.client;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;

/**
 * Gathers a producer's records into batches, within its bound on memory. The user's threads add,
 * and the loop takes.
 */
final class Accumulator {
  /** A batch takes no record that would bring it over this, unless that is its first. */
  static final int BATCH_BYTES = 256 << 10;

  /** How long a batch that is not full waits for more records, while others are in flight. */
  private static final long LINGER = Duration.ofMillis(2).toNanos();

  private final long capacity;
  private final Runnable wakeSender;
  private final Deque<Batch> full = new ArrayDeque<>();

  /** The batch that is being filled, or null. */
  private ByteBuffer body;

  private Outcomes outcomes;
  private int count;
  private long due;

  /** The next batch begins with this much room, since it will likely be as large. */
  private int lastSize;

  /** The bytes of all records that have no outcome, those that were taken too. */
  private long used;

  private boolean closed;
  private BarelogException failure;

  Accumulator(long capacity, Runnable wakeSender) {
    this.capacity = capacity;
    this.wakeSender = wakeSender;
  }

  /** A record that is larger than the capacity waits until there is no other. */
  synchronized Receipt add(byte[] record) {
    Arguments.require(record.length < 1 << 30, "a record must be under 1 GiB; split it");
    int size = Records.LENGTH + record.length;
    awaitRoom(size);
    if (body != null && body.position() + size > BATCH_BYTES) {
      seal();
    }
    if (body == null) {
      body = ByteBuffer.allocate(Math.max(size, lastSize));
      outcomes = new Outcomes();
      count = 0;
      due = System.nanoTime() + LINGER;
      wakeSender.run();
    } else if (body.remaining() < size) {
      int room = Math.min(BATCH_BYTES, 2 * (body.position() + size));
      body = ByteBuffer.allocate(room).put(body.flip());
    }
    body.putInt(record.length).put(record);
    used += size;
    return new Receipt(outcomes, count++);
  }

  /** That of the latest record, or null. */
  synchronized Receipt lastReceipt() {
    return outcomes == null ? null : new Receipt(outcomes, count - 1);
  }

  /** The next batch, or null. With {@code lingers}, one that is not full stays until it is due. */
  synchronized Batch take(boolean lingers) {
    if (full.isEmpty() && (!lingers || closed || System.nanoTime() - due >= 0)) {
      seal();
    }
    return full.poll();
  }

  /** When {@link #take} will have a batch, or a negative number if there are no records. */
  synchronized long nanosUntilDue() {
    return body == null ? -1 : Math.max(0, due - System.nanoTime());
  }

  synchronized void release(int bytes) {
    used -= bytes;
    notifyAll();
  }

  synchronized void close() {
    closed = true;
    notifyAll();
    wakeSender.run();
  }

  /** Whether it is closed, and every record is stored. */
  synchronized boolean isFinished() {
    return closed && used == 0;
  }

  /** Refuses all further records, and returns the batches that were not taken. */
  synchronized List<Batch> fail(BarelogException cause) {
    failure = cause;
    seal();
    notifyAll();
    List<Batch> untaken = List.copyOf(full);
    full.clear();
    return untaken;
  }

  /** That of the first record that has failed, or null. */
  synchronized BarelogException failure() {
    return failure;
  }

  private void awaitRoom(int size) {
    while (failure == null && !closed && used > 0 && used + size > capacity) {
      try {
        wait();
      } catch (InterruptedException e) {
        throw BarelogException.interrupted(e, false);
      }
    }
    if (failure != null) {
      throw used == 0 ? failure.here() : failure.ofLaterRecord();
    }
    if (closed) {
      throw new IllegalStateException("the producer is closed; build a new one");
    }
  }

  private void seal() {
    if (body != null) {
      lastSize = Math.min(body.position(), BATCH_BYTES);
      full.add(new Batch(body.flip(), count, outcomes));
      body = null;
    }
  }
}
