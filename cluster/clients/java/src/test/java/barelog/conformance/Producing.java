package barelog.conformance;

import barelog.client.BarelogException;
import barelog.client.ErrorKind;
import barelog.client.Partition;
import barelog.client.Producer;
import barelog.client.Receipt;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;

/** The calls of the producer, which fold its outcomes into runs as they come. */
final class Producing {
  private final Deque<Receipt> receipts = new ArrayDeque<>();
  private final List<Run> runs = new ArrayList<>();
  private Producer producer;
  private int sent;

  /** Consecutive offsets, or like failures. */
  private static final class Run {
    private final long offset;
    private final ErrorKind kind;
    private final boolean unknown;
    private long count;

    Run(long offset, ErrorKind kind, boolean unknown) {
      this.offset = offset;
      this.kind = kind;
      this.unknown = unknown;
    }

    Map<String, Object> describe() {
      return kind == null
          ? Map.of("count", count, "offset", offset)
          : Map.of("count", count, "kind", kind, "unknown", unknown);
    }
  }

  Object perform(Partition partition, Line call) {
    switch (call.text("op")) {
      case "producer" -> {
        Producer.Builder builder = partition.newProducer();
        call.optionalNumber("buffer_bytes").ifPresent(builder::bufferBytes);
        producer = builder.build();
        receipts.clear();
        runs.clear();
        sent = 0;
      }
      case "produce" -> {
        ByteBuffer record = ByteBuffer.allocate((int) call.number("size"));
        for (long left = call.number("count"); left > 0; left--) {
          send(record);
        }
        return call.number("count");
      }
      case "outcomes" -> {
        while (!receipts.isEmpty()) {
          fold(receipts.remove());
        }
        return runs.stream().map(Run::describe).toList();
      }
      case "flush" -> producer.flush();
      default -> producer.close();
    }
    return null;
  }

  private void send(ByteBuffer record) {
    receipts.add(producer.send(record.putInt(0, sent).array()));
    sent++;
    while (!receipts.isEmpty() && receipts.element().isDone()) {
      fold(receipts.remove());
    }
  }

  private void fold(Receipt receipt) {
    try {
      count(receipt.offset(), null, false);
    } catch (BarelogException e) {
      count(0, e.kind(), e.isUnknown());
    }
  }

  private void count(long offset, ErrorKind kind, boolean unknown) {
    Run run = runs.isEmpty() ? null : runs.get(runs.size() - 1);
    if (run == null
        || run.kind != kind
        || run.unknown != unknown
        || (kind == null && run.offset + run.count != offset)) {
      run = new Run(offset, kind, unknown);
      runs.add(run);
    }
    run.count++;
  }
}
