package barelog.api;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import barelog.client.BarelogClient;
import barelog.client.BarelogException;
import barelog.client.ErrorKind;
import barelog.client.Partition;
import barelog.client.Producer;
import barelog.client.Receipt;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

@Timeout(60)
class CancellationTest {
  private final FakeNode node = new FakeNode();
  private final BarelogClient client = node.client().build();
  private final Partition partition = client.partition("p");

  @AfterEach
  void close() {
    client.close();
    node.close();
  }

  private static boolean isUnknown(Executable cancelled) {
    BarelogException failure =
        BarelogException.from(assertThrows(RuntimeException.class, cancelled));
    assertEquals(ErrorKind.CANCELLED, failure.kind());
    return failure.isUnknown();
  }

  @Test
  void aCancelledWriteIsUnknownOnlyIfItHasLeft() throws InterruptedException {
    CompletableFuture<Long> append = partition.appendAsync(new byte[1]);
    assertEquals("POST /v1/partitions/p/sessions", node.awaitUnanswered());
    CompletableFuture<Void> delete = partition.deleteAsync();
    assertEquals("DELETE /v1/partitions/p", node.awaitUnanswered());

    assertTrue(append.cancel(true) && delete.cancel(true));

    assertFalse(isUnknown(append::join));
    assertTrue(isUnknown(delete.thenRun(() -> {})::join));
  }

  @Test
  void anInterruptCancelsAndStaysSet() {
    Thread.currentThread().interrupt();
    assertFalse(isUnknown(partition::info));
    assertTrue(Thread.interrupted());
  }

  @Test
  void aTimeoutOfTheCallersOwnIsUnknown() {
    CompletableFuture<Void> delete = partition.deleteAsync().orTimeout(1, TimeUnit.MILLISECONDS);
    assertTrue(
        BarelogException.from(assertThrows(RuntimeException.class, delete::join)).isUnknown());
  }

  @Test
  void aClosingClientGivesEverythingItsOutcome() throws InterruptedException {
    node.answer(".*/sessions.*", "{'session': 's'}");
    Producer producer = partition.newProducer().build();
    Receipt sent = producer.send(new byte[1]);
    node.awaitUnanswered();
    Receipt unsent = producer.send(new byte[1]);
    CompletableFuture<Long> append = partition.appendAsync(new byte[1]);
    node.awaitUnanswered();

    client.close();

    assertTrue(isUnknown(append::join) && isUnknown(sent::offset) && isUnknown(producer::close));
    assertFalse(isUnknown(unsent::offset) || isUnknown(partition::delete));
    assertFalse(isUnknown(partition.newProducer()::build));
  }
}
