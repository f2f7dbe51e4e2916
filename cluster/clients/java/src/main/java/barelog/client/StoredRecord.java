package barelog.client;

import java.time.Instant;
import java.util.Arrays;
import java.util.Objects;

/**
 * A record of a partition.
 *
 * @param offset its place in the partition
 * @param time when the primary took it, to the microsecond
 * @param data its bytes, which are the caller's to keep
 */
public record StoredRecord(long offset, Instant time, byte[] data) {
  @Override
  public boolean equals(Object other) {
    return other instanceof StoredRecord that
        && offset == that.offset
        && time.equals(that.time)
        && Arrays.equals(data, that.data);
  }

  @Override
  public int hashCode() {
    return Objects.hash(offset, time, Arrays.hashCode(data));
  }

  @Override
  public String toString() {
    return "StoredRecord[offset=" + offset + ", time=" + time + ", " + data.length + " bytes]";
  }
}
