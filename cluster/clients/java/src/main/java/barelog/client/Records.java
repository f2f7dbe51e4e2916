package barelog.client;

import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** The binary bodies of records. */
final class Records {
  static final String MEDIA_TYPE = "application/vnd.barelog.records";

  /** The bytes of the length before each record. */
  static final int LENGTH = Integer.BYTES;

  private static final int TIMED_HEAD = Long.BYTES + LENGTH;
  private static final long MAX_BODY = Integer.MAX_VALUE - 8;

  private Records() {}

  /** Without a batch's framing, one record may be as large as the server's limit. */
  static Request<Long> appendOne(PartitionPath path, ByteBuffer record) {
    return new Request<>("POST", path.route("/records"), Request.Replay.GUARDED, Request.OFFSET)
        .body("application/octet-stream", record);
  }

  static Request<Long> appendBatch(PartitionPath path, ByteBuffer batch) {
    return new Request<>("POST", path.route("/batches"), Request.Replay.GUARDED, Request.OFFSET)
        .body(MEDIA_TYPE, batch);
  }

  static ByteBuffer encodeBatch(List<byte[]> records) {
    Arguments.require(!records.isEmpty(), "a batch has at least one record");
    ByteBuffer body =
        allocate(records.stream().mapToLong(data -> LENGTH + (long) data.length).sum());
    records.forEach(data -> body.putInt(data.length).put(data));
    return body.flip();
  }

  static ByteBuffer encodeImport(List<TimedRecord> records) {
    ByteBuffer body =
        allocate(records.stream().mapToLong(each -> TIMED_HEAD + (long) each.data().length).sum());
    records.forEach(
        each -> body.putLong(each.micros()).putInt(each.data().length).put(each.data()));
    return body.flip();
  }

  static RecordRange decodeRange(ByteBuffer body) {
    need(body, 2 * Long.BYTES);
    long next = getNonNegative(body);
    long end = getNonNegative(body);
    int count = count(body.duplicate());
    if (next < count) {
      throw new Malformed("the range has more records than offsets");
    }
    List<StoredRecord> records = new ArrayList<>(count);
    for (long offset = next - count; offset < next; offset++) {
      Instant time = Instant.EPOCH.plus(getNonNegative(body), ChronoUnit.MICROS);
      byte[] data = new byte[body.getInt()];
      body.get(data);
      records.add(new StoredRecord(offset, time, data));
    }
    return new RecordRange(Collections.unmodifiableList(records), next, end);
  }

  static byte[] decodeOne(ByteBuffer body) {
    byte[] data = new byte[body.remaining()];
    body.get(data);
    return data;
  }

  private static int count(ByteBuffer records) {
    int count = 0;
    while (records.hasRemaining()) {
      need(records, TIMED_HEAD);
      int length = records.position(records.position() + Long.BYTES).getInt();
      need(records, length);
      records.position(records.position() + length);
      count++;
    }
    return count;
  }

  private static long getNonNegative(ByteBuffer body) {
    long number = body.getLong();
    if (number < 0) {
      throw new Malformed("the range has an offset or a time of over 63 bits");
    }
    return number;
  }

  private static void need(ByteBuffer body, int bytes) {
    if (bytes < 0 || body.remaining() < bytes) {
      throw new Malformed("the range of records is cut short");
    }
  }

  private static ByteBuffer allocate(long size) {
    Arguments.require(size <= MAX_BODY, "the records have over 2 GiB; split them");
    return ByteBuffer.allocate((int) size);
  }
}
