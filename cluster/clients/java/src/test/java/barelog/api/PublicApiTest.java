package barelog.api;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import barelog.client.BarelogClient;
import barelog.client.BarelogException;
import barelog.client.Cluster;
import barelog.client.Compression;
import barelog.client.Consumer;
import barelog.client.ErrorKind;
import barelog.client.Fetch;
import barelog.client.Listing;
import barelog.client.Members;
import barelog.client.Overview;
import barelog.client.Partition;
import barelog.client.PartitionDetails;
import barelog.client.PartitionInfo;
import barelog.client.Policy;
import barelog.client.Producer;
import barelog.client.Receipt;
import barelog.client.RecordRange;
import barelog.client.Status;
import barelog.client.StoredRecord;
import barelog.client.TimedRecord;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Uses every public item, from outside the package. Later releases must keep this compiling. */
@Timeout(60)
class PublicApiTest {
  private static final byte[] DATA = {7};
  private static final Duration MINUTE = Duration.ofMinutes(1);
  private static final OptionalLong NONE = OptionalLong.empty();
  private static final OptionalLong ONE = OptionalLong.of(1);
  private static final String DESCRIPTION =
      "{'name': 'p', 'primary': 1, 'first_offset': 2, 'next_offset': 3, 'id': 'i', 'policy': {}, 'positions': {'c': 1}}";

  private final FakeNode node = new FakeNode();
  private final BarelogClient client = node.client().token("t").deadline(MINUTE).build();
  private final Partition partition = client.partition("p").withDeadline(MINUTE);
  private final Cluster cluster = client.cluster().withDeadline(MINUTE);

  @AfterEach
  void close() {
    client.close();
    node.close();
  }

  private static <T> void both(T expected, T blocking, CompletableFuture<T> async) {
    assertEquals(expected, blocking);
    assertEquals(expected, async.join());
  }

  private static void both(Runnable blocking, CompletableFuture<Void> async) {
    blocking.run();
    assertNull(async.join());
  }

  private static void parts(List<?> expected, Object... actual) {
    assertEquals(expected, List.of(actual));
  }

  private static byte[] rangeOf(long offset) {
    return ByteBuffer.allocate(29)
        .putLong(offset + 1)
        .putLong(9)
        .putLong(0)
        .putInt(1)
        .put(DATA)
        .array();
  }

  private static StoredRecord recordAt(long offset) {
    return new StoredRecord(offset, Instant.EPOCH, DATA);
  }

  @Test
  void appendsAndTheProducer() {
    node.answer(".*/v1/.*", "{'session': 's', 'offset': 5}");
    List<byte[]> batch = List.of(DATA);
    List<TimedRecord> timed = List.of(new TimedRecord(Instant.EPOCH, DATA));

    both(5L, partition.append(DATA), partition.appendAsync(DATA));
    both(5L, partition.appendAll(batch), partition.appendAllAsync(batch));
    both(5L, partition.appendAt(5, batch), partition.appendAtAsync(5, batch));
    both(() -> partition.importRecords(5, timed), partition.importRecordsAsync(5, timed));

    Producer.Builder builder = partition.newProducer().bufferBytes(1 << 20);
    try (Producer producer = builder.build()) {
      Receipt receipt = producer.send(DATA);
      both(producer::flush, producer.flushAsync());
      assertTrue(receipt.isDone());
      both(5L, receipt.offset(), receipt.offsetAsync());
    }
  }

  @Test
  void reads() {
    node.answer(".*/records/4.partition_id=i", DATA);
    node.answer(".*from=4&count=1&max_bytes=2&wait_ms=.*|.*/records|.*since=0", rangeOf(4));
    Fetch fetch = Fetch.from(4).withCount(1).withMaxBytes(2).withWait(MINUTE);

    assertArrayEquals(DATA, partition.withId("i").get(4).orElseThrow());
    assertArrayEquals(DATA, partition.withId("i").getAsync(4).join().orElseThrow());
    RecordRange range = partition.fetch(fetch);
    both(range, partition.fetch(Fetch.first()), partition.fetchAsync(Fetch.since(Instant.EPOCH)));
    parts(
        List.of(List.of(recordAt(4)), 5L, 9L),
        range.records(),
        range.nextOffset(),
        range.endOffset());
    StoredRecord record = range.records().get(0);
    parts(List.of(4L, Instant.EPOCH, DATA[0]), record.offset(), record.time(), record.data()[0]);
  }

  @Test
  void theConsumer() {
    node.answer(".*details=true|PUT .*", DESCRIPTION);
    node.answer(".*since=0.*", rangeOf(2));
    for (int offset = 1; offset <= 3; offset++) {
      node.answer(".*from=" + offset + "&.*", rangeOf(offset));
    }
    Consumer.Builder builder = partition.newConsumer();

    try (Consumer at = builder.startAt(0).open();
        Consumer since = builder.startAt(Instant.EPOCH).open();
        Consumer end = builder.startAtEnd().openAsync().join();
        Consumer named = builder.name("c").open()) {
      parts(List.of(0L, 2L, 3L), at.position(), since.position(), end.position());
      assertEquals(recordAt(1), named.next());
      assertEquals(List.of(recordAt(2)), named.nextBatch());
      assertEquals(List.of(recordAt(3)), named.nextBatchAsync().join());
      assertEquals(List.of(), named.nextBatch(Duration.ofMillis(1)));
      assertEquals(4, named.position());
      both(named::commit, named.commitAsync());
    }
  }

  @Test
  void partitionsAndPolicies() {
    node.answer(".*/v1/.*", DESCRIPTION);
    Policy policy =
        Policy.keepAll().withMaxAge(MINUTE).withMaxBytes(1).withCompression(Compression.LZ4);

    PartitionInfo info = partition.info();
    parts(
        List.of(partition.name(), ONE, 2L, 3L),
        info.name(),
        info.primary(),
        info.firstOffset(),
        info.nextOffset());
    assertEquals(info, partition.infoAsync().join());
    both(info, partition.create(), partition.createAsync());
    both(info, partition.trim(2), partition.trimAsync(2));
    both(partition::delete, partition.deleteAsync());

    PartitionDetails details = partition.details();
    parts(
        List.of("i", 2L, 3L, Policy.keepAll(), Map.of("c", 1L)),
        details.id(),
        details.firstOffset(),
        details.nextOffset(),
        details.policy(),
        details.positions());
    assertEquals(details, partition.detailsAsync().join());
    parts(
        List.of(Optional.of(MINUTE), ONE, Compression.LZ4),
        policy.maxAge(),
        policy.maxBytes(),
        policy.compression());
    both(
        () -> partition.setPolicy(policy),
        partition.setPolicyAsync(policy.withCompression(Compression.ZSTD)));
    assertEquals(Compression.NONE, details.policy().compression());
    assertThrows(
        IllegalArgumentException.class,
        () -> partition.setPolicy(policy.withCompression(Compression.OTHER)));
  }

  @Test
  void positions() {
    node.answer(".*/positions.*", "{'offset': 1, 'positions': {'c': 1}}");

    both(ONE, partition.position("c"), partition.positionAsync("c"));
    both(Map.of("c", 1L), partition.positions(), partition.positionsAsync());
    both(() -> partition.setPosition("c", 1), partition.setPositionAsync("c", 1));
    both(() -> partition.setPositionIf("c", NONE, 1), partition.setPositionIfAsync("c", ONE, 1));
    both(() -> partition.removePosition("c"), partition.removePositionAsync("c"));
  }

  @Test
  void changesOfTheCluster() {
    node.answer(".*/v1/.*", "{'members': [{'node': 1, 'address': 'a:1'}], 'settled': true}");

    Members members = cluster.members();
    Members.Member member = members.members().get(0);
    parts(
        List.of(true, 1L, "a:1", Optional.empty()),
        members.settled(),
        member.node(),
        member.address(),
        member.storeId());
    assertEquals(members, cluster.membersAsync().join());
    both(members, cluster.addMember(1, "a:1"), cluster.addMemberAsync(1, "a:1"));
    both(members, cluster.removeMember(1), cluster.removeMemberAsync(1));
    both(members, cluster.removeMemberByForce(1), cluster.removeMemberByForceAsync(1));
    both(() -> cluster.setDraining(1, true), cluster.setDrainingAsync(1, false));
    both(() -> cluster.setReplicas(3), cluster.setReplicasAsync(3));
    both(() -> cluster.adoptVersion(2), cluster.adoptVersionAsync(2));
    both(cluster::ping, cluster.pingAsync());
  }

  @Test
  void statusAndListing() {
    node.answer(".*/status", "{'node': 1, 'backend': 'b', 'format_version': 2, 'partitions': []}");
    node.answer(".*/partitions.*", "{'partitions': [{'name': 'p', 'id': 'i'}], 'next': 'p'}");

    Status status = cluster.status();
    parts(
        List.of(1L, NONE, "b", 2, List.of()),
        status.node(),
        status.metadataPrimary(),
        status.backend(),
        status.formatVersion(),
        status.partitions());
    assertEquals(status, cluster.statusAsync().join());
    Listing page = cluster.list();
    Listing.Entry entry = page.partitions().get(0);
    parts(List.of("p", "i", Optional.of("p")), entry.name(), entry.id(), page.next());
    assertEquals(page, cluster.listAsync().join());
    both(page, cluster.list("a"), cluster.listAsync("a"));
  }

  @Test
  void overview() {
    node.answer(
        ".*/cluster",
        """
        {'replicas': 1, 'partitions': 2, 'can_stop_one': true, 'settled': false,
         'nodes': [{'node': 1, 'address': 'a:1', 'state': 'up', 'duty': 'active',
           'votes_on_metadata': true, 'replicas': 2, 'primaries': 3, 'used_bytes': 1,
           'can_stop': false}],
         'under_replicated': [{'name': 'p', 'in_sync': [1], 'wanted': 2}],
         'moves': [{'name': 'q', 'from': [1], 'to': [2], 'percent': 3}],
         'unavailable': ['u'], 'planned_moves': 3, 'warnings': ['w']}
        """);

    Overview all = cluster.overview();
    assertEquals(all, cluster.overviewAsync().join());
    parts(List.of(ONE, 2L, NONE), all.replicas(), all.partitions(), all.metadataPrimary());
    parts(List.of(true, false, 3L), all.canStopOne(), all.settled(), all.plannedMoves());
    parts(List.of(List.of("u"), List.of("w")), all.unavailable(), all.warnings());
    Overview.NodeState one = all.nodes().get(0);
    parts(List.of(1L, "a:1", Optional.empty()), one.node(), one.address(), one.zone());
    parts(List.of("up", "active", true), one.state(), one.duty(), one.votesOnMetadata());
    parts(List.of(2L, 3L, false), one.replicas(), one.primaries(), one.canStop());
    parts(List.of(ONE, NONE), one.usedBytes(), one.roomBytes());
    Overview.UnderReplicated lacking = all.underReplicated().get(0);
    parts(List.of("p", List.of(1L), 2), lacking.name(), lacking.inSync(), lacking.wanted());
    Overview.Move move = all.moves().get(0);
    parts(
        List.of("q", List.of(1L), List.of(2L), 3),
        move.name(),
        move.from(),
        move.to(),
        move.percent());
  }

  @Test
  void reportsCanBeMadeForTestsOfOnesOwn() {
    Overview.NodeState state =
        new Overview.NodeState(1, "", Optional.empty(), "", "", true, 0, 0, NONE, NONE, true);
    List<Overview.UnderReplicated> lacking =
        List.of(new Overview.UnderReplicated("", List.of(), 1));
    List<Overview.Move> moves = List.of(new Overview.Move("", List.of(), List.of(), 0));

    assertEquals(
        moves,
        new Overview(
                NONE, 0, NONE, true, true, List.of(state), List.of(), lacking, moves, 0, List.of())
            .moves());
    assertEquals(1, new Status(1, NONE, "", 0, List.of(new PartitionInfo("", NONE, 0, 0))).node());
    assertTrue(new Members(List.of(new Members.Member(1, "", Optional.empty())), true).settled());
    assertTrue(new Listing(List.of(new Listing.Entry("", "")), Optional.empty()).next().isEmpty());
    assertEquals("i", new PartitionDetails("i", 0, 0, Policy.keepAll(), Map.of()).id());
    assertEquals(2, new RecordRange(List.of(), 1, 2).endOffset());
  }

  @Test
  void failures() {
    node.answer(".*/v1/.*", "no JSON");
    BarelogClient.Builder secure =
        BarelogClient.builder("https://127.0.0.1:1").attemptTimeout(MINUTE).connectTimeout(MINUTE);

    assertThrows(IllegalArgumentException.class, secure.ca("no PEM")::build);
    assertFalse(assertThrows(BarelogException.class, partition::info).isUnknown());
    BarelogException failure =
        BarelogException.from(
            assertThrows(CompletionException.class, partition.deleteAsync()::join));
    parts(List.of(ErrorKind.PROTOCOL, true), failure.kind(), failure.isUnknown());
    parts(
        List.of(NONE, NONE, NONE, NONE),
        failure.nextOffset(),
        failure.firstOffset(),
        failure.position(),
        failure.lostUntil());
    assertEquals(
        23,
        EnumSet.of(
                ErrorKind.INVALID,
                ErrorKind.CANCELLED,
                ErrorKind.UNREACHABLE,
                ErrorKind.UNAVAILABLE,
                ErrorKind.BUSY,
                ErrorKind.NO_ANSWER,
                ErrorKind.SESSION_GONE,
                ErrorKind.WRONG_OFFSET,
                ErrorKind.WRONG_POSITION,
                ErrorKind.WRONG_PARTITION,
                ErrorKind.OUT_OF_RANGE,
                ErrorKind.TRIMMED,
                ErrorKind.NO_PARTITION,
                ErrorKind.NO_RECORD,
                ErrorKind.NO_POSITION,
                ErrorKind.CONFLICT,
                ErrorKind.FULL,
                ErrorKind.TOO_LARGE,
                ErrorKind.DAMAGED,
                ErrorKind.UNAUTHORIZED,
                ErrorKind.TLS,
                ErrorKind.PROTOCOL,
                ErrorKind.OTHER)
            .size());
  }
}
