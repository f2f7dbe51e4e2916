package barelog.client;

import java.time.Instant;
import java.util.Objects;

/** A record with a time of its own, for {@link Partition#importRecords}. */
public final class TimedRecord {
  private final long micros;
  private final byte[] data;

  /** Makes one. The time is cut to the microsecond. */
  public TimedRecord(Instant time, byte[] data) {
    Arguments.require(!time.isBefore(Instant.EPOCH), "a record's time must not lie before 1970");
    this.micros = Arguments.micros(time);
    this.data = Objects.requireNonNull(data, "data");
  }

  long micros() {
    return micros;
  }

  byte[] data() {
    return data;
  }
}
