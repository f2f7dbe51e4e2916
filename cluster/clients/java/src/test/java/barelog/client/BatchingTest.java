package barelog.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class BatchingTest {
  private final Accumulator accumulator = new Accumulator(1 << 20, () -> {});

  @Test
  void aBatchIsSealedAtItsLimitAndALargerRecordGoesAlone() {
    for (int i = 0; i < 257; i++) {
      accumulator.add(new byte[1020]);
    }
    accumulator.add(new byte[Accumulator.BATCH_BYTES]);

    assertEquals(Accumulator.BATCH_BYTES, accumulator.take(true).size());
    assertEquals(1024, accumulator.take(true).size());
    assertEquals(1, accumulator.take(false).count());
    assertNull(accumulator.take(false));
  }

  @Test
  void eachPartOfASplitBatchHasItsOwnOutcome() {
    List<Receipt> receipts =
        Stream.of(6, 6, 50, 6).map(size -> accumulator.add(new byte[size])).toList();
    CompletableFuture<Long> third = receipts.get(2).offsetAsync();
    List<Batch> parts = accumulator.take(false).split(20);
    assertEquals(List.of(2, 1, 1), parts.stream().map(Batch::count).toList());

    parts.get(0).succeed(10);
    assertEquals(11, receipts.get(1).offset());
    assertFalse(receipts.get(2).isDone());
    parts.get(1).succeed(20);
    parts.get(2).fail(new BarelogException(ErrorKind.FULL, "full"));

    assertEquals(20, third.join());
    assertEquals(
        ErrorKind.FULL, assertThrows(BarelogException.class, receipts.get(3)::offset).kind());
  }

  @Test
  void aRecordThatIsInterruptedWhileItWaitsForRoomIsNotStored() {
    accumulator.add(new byte[2 << 20]);
    Thread.currentThread().interrupt();

    BarelogException failure =
        assertThrows(BarelogException.class, () -> accumulator.add(new byte[1]));

    assertTrue(Thread.interrupted());
    assertFalse(failure.isUnknown());
    assertEquals(1, accumulator.fail(failure).size());
  }
}
