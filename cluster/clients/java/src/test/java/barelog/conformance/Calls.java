package barelog.conformance;

import barelog.client.BarelogClient;
import barelog.client.Cluster;
import barelog.client.Compression;
import barelog.client.Fetch;
import barelog.client.Partition;
import barelog.client.Policy;
import barelog.client.TimedRecord;
import com.google.gson.JsonElement;
import java.util.List;
import java.util.Locale;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;

/** Translates each call of the suite into one of the client. */
final class Calls {
  private final Producing producing = new Producing();
  private final Consuming consuming = new Consuming();
  private final Executor producerThread = Executors.newSingleThreadExecutor();
  private final Executor consumerThread = Executors.newSingleThreadExecutor();
  private BarelogClient client;

  CompletableFuture<?> start(Line call) {
    return switch (call.text("op")) {
      case "open" -> open(call);
      case "close" -> CompletableFuture.runAsync(client::close);
      case "ping" -> cluster(call).pingAsync();
      case "status" -> cluster(call).statusAsync();
      case "overview" -> cluster(call).overviewAsync();
      case "members" -> cluster(call).membersAsync();
      case "list" ->
          call.optionalText("after")
              .map(cluster(call)::listAsync)
              .orElseGet(cluster(call)::listAsync);
      case "add_member" -> cluster(call).addMemberAsync(call.number("node"), call.text("address"));
      case "remove_member" ->
          call.flag("force")
              ? cluster(call).removeMemberByForceAsync(call.number("node"))
              : cluster(call).removeMemberAsync(call.number("node"));
      case "set_draining" ->
          cluster(call).setDrainingAsync(call.number("node"), call.flag("drains"));
      case "set_replicas" -> cluster(call).setReplicasAsync((int) call.number("replicas"));
      case "adopt_version" -> cluster(call).adoptVersionAsync((int) call.number("version"));
      default -> start(partition(call), call);
    };
  }

  private CompletableFuture<?> start(Partition partition, Line call) {
    return switch (call.text("op")) {
      case "append" -> partition.appendAsync(call.bytes("record"));
      case "append_many" -> appendMany(partition, call);
      case "import" ->
          partition.importRecordsAsync(call.number("offset"), call.records(Calls::timed));
      case "get" -> partition.getAsync(call.number("offset"));
      case "fetch" -> partition.fetchAsync(fetch(call));
      case "info" -> partition.infoAsync();
      case "details" -> partition.detailsAsync();
      case "create" -> partition.createAsync();
      case "trim" -> partition.trimAsync(call.number("before"));
      case "delete" -> partition.deleteAsync();
      case "set_policy" -> partition.setPolicyAsync(policy(call));
      case "position" -> partition.positionAsync(call.text("consumer"));
      case "positions" -> partition.positionsAsync();
      case "set_position" -> setPosition(partition, call);
      case "remove_position" -> partition.removePositionAsync(call.text("consumer"));
      case "producer", "produce", "outcomes", "flush", "close_producer" ->
          new Blocking(producerThread, () -> producing.perform(partition, call));
      case "consumer", "consume", "consumer_position", "commit", "close_consumer" ->
          new Blocking(consumerThread, () -> consuming.perform(partition, call));
      default -> throw new UnsupportedOperationException(call.text("op"));
    };
  }

  private CompletableFuture<?> open(Line call) {
    BarelogClient.Builder builder = BarelogClient.builder(call.text("roster"));
    call.optionalText("token").ifPresent(builder::token);
    call.optionalText("ca").ifPresent(builder::ca);
    call.millis("deadline_ms").ifPresent(builder::deadline);
    call.millis("attempt_timeout_ms").ifPresent(builder::attemptTimeout);
    call.millis("connect_timeout_ms").ifPresent(builder::connectTimeout);
    client = builder.build();
    return CompletableFuture.completedFuture(null);
  }

  private Cluster cluster(Line call) {
    return call.millis("deadline_ms").map(client.cluster()::withDeadline).orElse(client.cluster());
  }

  private Partition partition(Line call) {
    Partition named = client.partition(call.text("partition"));
    Partition identified = call.optionalText("partition_id").map(named::withId).orElse(named);
    return call.millis("deadline_ms").map(identified::withDeadline).orElse(identified);
  }

  private static CompletableFuture<?> appendMany(Partition partition, Line call) {
    List<byte[]> records = call.records(Line::bytes);
    return call.optionalNumber("expected_offset")
        .map(offset -> partition.appendAtAsync(offset, records))
        .orElseGet(() -> partition.appendAllAsync(records));
  }

  private static CompletableFuture<?> setPosition(Partition partition, Line call) {
    String consumer = call.text("consumer");
    long offset = call.number("offset");
    return call.optionalText("expected")
        .map(
            text ->
                text.equals("none") ? OptionalLong.empty() : OptionalLong.of(Long.parseLong(text)))
        .map(expected -> partition.setPositionIfAsync(consumer, expected, offset))
        .orElseGet(() -> partition.setPositionAsync(consumer, offset));
  }

  private static TimedRecord timed(JsonElement record) {
    Line fields = new Line(record.getAsJsonObject());
    return new TimedRecord(fields.time("time").orElseThrow(), fields.bytes("data"));
  }

  private static Fetch fetch(Line call) {
    Fetch fetch = call.time("since").map(Fetch::since).orElse(Fetch.first());
    fetch = call.optionalNumber("from").map(Fetch::from).orElse(fetch);
    fetch = call.optionalNumber("count").map(Math::toIntExact).map(fetch::withCount).orElse(fetch);
    fetch =
        call.optionalNumber("max_bytes")
            .map(Math::toIntExact)
            .map(fetch::withMaxBytes)
            .orElse(fetch);
    return call.millis("wait_ms").map(fetch::withWait).orElse(fetch);
  }

  private static Policy policy(Line call) {
    String compression = call.optionalText("compression").orElse("none").toUpperCase(Locale.ROOT);
    Policy policy = Policy.keepAll().withCompression(Compression.valueOf(compression));
    policy = call.millis("max_age_ms").map(policy::withMaxAge).orElse(policy);
    return call.optionalNumber("max_bytes").map(policy::withMaxBytes).orElse(policy);
  }
}
