package barelog.api;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import barelog.client.BarelogClient;
import barelog.client.BarelogException;
import barelog.client.ErrorKind;
import barelog.client.Partition;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class SendingTest {
  private final FakeNode node = new FakeNode();
  private final BarelogClient client = node.client().build();
  private final Partition partition = client.partition("p");

  @AfterEach
  void close() {
    client.close();
    node.close();
  }

  @Test
  void anAppendThatLosesItsSessionOpensANewOne() throws InterruptedException {
    node.answer(".*/sessions(/s)?", "{'session': 's'}");
    fillPool(3);
    node.refuse(".*/records.partition_id=old", "session_gone", "unknown");
    node.refuse(".*/sessions.partition_id=old", "wrong_partition", "not_stored");

    BarelogException failure =
        assertThrows(BarelogException.class, () -> partition.withId("old").append(new byte[1]));

    assertEquals(ErrorKind.WRONG_PARTITION, failure.kind());
    assertEquals(1, node.count(".*/records.partition_id=old"));
  }

  @Test
  void requestsThatWaitForAConnectLeaveInTheirOrder() throws InterruptedException {
    for (int offset = 0; offset < 20; offset++) {
      partition.getAsync(offset);
    }
    for (int offset = 0; offset < 20; offset++) {
      assertEquals("GET /v1/partitions/p/records/" + offset, node.awaitUnanswered());
    }
  }

  private void fillPool(int sessions) throws InterruptedException {
    List<CompletableFuture<Long>> appends = new ArrayList<>();
    while (appends.size() < sessions) {
      appends.add(partition.appendAsync(new byte[1]));
      node.awaitUnanswered();
    }
    appends.forEach(append -> append.cancel(true));
  }
}
