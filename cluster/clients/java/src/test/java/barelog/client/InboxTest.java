package barelog.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class InboxTest {
  private final Inbox inbox = new Inbox(0, () -> {});

  private static List<StoredRecord> range(long offset) {
    return List.of(new StoredRecord(offset, Instant.EPOCH, new byte[0]));
  }

  @Test
  void aCancellationThatRacesWithADeliveryLosesNoRecord() {
    for (long offset = 0; offset < 200; offset++) {
      CompletableFuture<List<StoredRecord>> next = inbox.takeAllLater();
      inbox.add(range(offset));
      Thread.yield();

      assertEquals(range(offset), next.cancel(true) ? inbox.takeAll(0) : next.join());
      assertEquals(offset + 1, inbox.position());
    }
  }

  @Test
  void anInterruptStopsAConsumerThatNeverHasToWait() {
    inbox.add(range(0));
    Thread.currentThread().interrupt();

    assertEquals(ErrorKind.CANCELLED, assertThrows(BarelogException.class, inbox::takeOne).kind());

    assertTrue(Thread.interrupted());
    assertEquals(0, inbox.takeOne().offset());
  }

  @Test
  void onlyOneCallerWaitsForRecords() {
    inbox.takeAllLater();
    assertThrows(IllegalStateException.class, inbox::takeOne);
  }

  @Test
  void aFailureComesAfterTheRecordsBeforeIt() {
    inbox.add(range(0));
    inbox.fail(new BarelogException(ErrorKind.TRIMMED, "trimmed"));

    assertFalse(inbox.wantsMore());
    assertEquals(0, inbox.takeOne().offset());
    assertEquals(ErrorKind.TRIMMED, assertThrows(BarelogException.class, inbox::takeOne).kind());
  }
}
