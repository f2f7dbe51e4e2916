package barelog.client;

import java.time.Duration;
import java.time.Instant;

/** Which records to {@linkplain Partition#fetch fetch}. It is immutable. */
public final class Fetch {
  private static final Duration MAX_WAIT = Duration.ofSeconds(30);
  private static final int MAX_BYTES = 8 << 20;

  private final Long from;
  private final Long since;
  private final Integer count;
  private final Integer maxBytes;
  private final Duration wait;

  private Fetch(Long from, Long since, Integer count, Integer maxBytes, Duration wait) {
    this.from = from;
    this.since = since;
    this.count = count;
    this.maxBytes = maxBytes;
    this.wait = wait;
  }

  /** Begins at the first record that is kept. */
  public static Fetch first() {
    return new Fetch(null, null, null, null, Duration.ZERO);
  }

  /** Begins at an offset. One that was trimmed fails with {@link ErrorKind#TRIMMED}. */
  public static Fetch from(long offset) {
    return new Fetch(Arguments.offset(offset), null, null, null, Duration.ZERO);
  }

  /** Begins at the first record that is not older than a time. */
  public static Fetch since(Instant time) {
    long micros = Arguments.micros(time);
    boolean roundsUp = time.getNano() % 1000 != 0 && micros < Long.MAX_VALUE;
    return new Fetch(null, roundsUp ? micros + 1 : micros, null, null, Duration.ZERO);
  }

  /** Returns a fetch of at most so many records. */
  public Fetch withCount(int records) {
    Arguments.notNegative("a count", records);
    return new Fetch(from, since, records, maxBytes, wait);
  }

  /**
   * Returns a fetch that stops at so many bytes, though never before its first record. The default
   * is 1 MiB, and more than 8 MiB are cut to that.
   */
  public Fetch withMaxBytes(int bytes) {
    Arguments.notNegative("a number of bytes", bytes);
    return new Fetch(from, since, count, Math.min(bytes, MAX_BYTES), wait);
  }

  /** Returns a fetch that waits at the end for a record. More than 30 s are cut to that. */
  public Fetch withWait(Duration time) {
    Arguments.require(!time.isNegative(), "a wait must not be negative");
    return new Fetch(from, since, count, maxBytes, Arguments.min(time, MAX_WAIT));
  }

  /** The wait comes on top of a call's deadline. */
  Duration extend(Duration deadline) {
    return deadline.plus(wait);
  }

  Request<RecordRange> request(PartitionPath path) {
    return Request.read(path.route("/records"), Records::decodeRange)
        .header("accept", Records.MEDIA_TYPE)
        .query("from", from)
        .query("since", since)
        .query("count", count)
        .query("max_bytes", maxBytes)
        .poll(wait);
  }
}
