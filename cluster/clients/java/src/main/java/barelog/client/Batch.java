package barelog.client;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** A producer's records that travel in one append. */
final class Batch {
  /** Each record's length and its bytes. */
  private final ByteBuffer body;

  private final int count;
  private final Outcomes outcomes;

  /** An attempt under its present session and number may have taken effect. */
  private boolean inDoubt;

  Batch(ByteBuffer body, int count, Outcomes outcomes) {
    this.body = body;
    this.count = count;
    this.outcomes = outcomes;
  }

  int size() {
    return body.limit();
  }

  int count() {
    return count;
  }

  boolean isInDoubt() {
    return inDoubt;
  }

  void doubtIf(boolean doubtful) {
    inDoubt |= doubtful;
  }

  void clearDoubt() {
    inDoubt = false;
  }

  Request<Long> request(PartitionPath path) {
    return count == 1
        ? Records.appendOne(path, body.slice(Records.LENGTH, size() - Records.LENGTH))
        : Records.appendBatch(path, body);
  }

  /** Batches that each have at most so many bytes, or one record. */
  List<Batch> split(int limit) {
    if (size() <= limit) {
      return List.of(this);
    }
    List<Batch> parts = new ArrayList<>();
    int start = 0;
    int end = 0;
    int records = 0;
    while (end < size()) {
      int next = end + Records.LENGTH + body.getInt(end);
      if (records > 0 && next - start > limit) {
        parts.add(new Batch(body.slice(start, end - start), records, outcomes));
        start = end;
        records = 0;
      }
      end = next;
      records++;
    }
    parts.add(new Batch(body.slice(start, end - start), records, outcomes));
    return parts;
  }

  void succeed(long firstOffset) {
    outcomes.resolve(count, firstOffset, null);
  }

  void fail(BarelogException failure) {
    outcomes.resolve(count, 0, failure);
  }
}
