package barelog.client;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/**
 * A handle on a partition's name, whether or not there is such a partition. It is immutable, and
 * cheap to make.
 *
 * <p>Reads are linearizable. An append is stored at most once, however often it has to be sent. No
 * other write is sent again once it is in doubt, since a late copy could undo what came after it.
 * Records are copied before a method returns.
 */
public final class Partition {
  private static final Function<ByteBuffer, PartitionInfo> INFO = Request.json(PartitionInfo::read);

  private final Loop loop;
  private final Directory directory;
  private final String name;
  private final PartitionPath path;
  private final Duration deadline;

  Partition(Loop loop, Directory directory, String name, PartitionPath path, Duration deadline) {
    this.loop = loop;
    this.directory = directory;
    this.name = name;
    this.path = path;
    this.deadline = deadline;
  }

  /** Returns the partition's name. */
  public String name() {
    return name;
  }

  /**
   * Returns a handle on the partition that has this name and this {@linkplain PartitionDetails#id
   * id}. Once that one is deleted, its calls fail with {@link ErrorKind#WRONG_PARTITION}, and make
   * no new partition.
   */
  public Partition withId(String id) {
    return new Partition(loop, directory, name, path.withId(id), deadline);
  }

  /** Returns a handle whose calls, producers and consumers have another deadline. */
  public Partition withDeadline(Duration time) {
    return new Partition(loop, directory, name, path, Arguments.timeout("a deadline", time));
  }

  /** Begins a producer, which stores records in order, with many in flight. */
  public Producer.Builder newProducer() {
    return new Producer.Builder(loop, directory, path, deadline);
  }

  /** Begins a consumer, which reads the partition in order and waits at its end. */
  public Consumer.Builder newConsumer() {
    return new Consumer.Builder(loop, directory, path, deadline);
  }

  /**
   * Appends a record, and returns its offset once a quorum has it durably. It makes the partition
   * if there is none. Appends that are in flight together are stored in any order; a {@linkplain
   * #newProducer producer} keeps one.
   */
  public long append(byte[] record) {
    return Call.await(appendAsync(record));
  }

  /** Does {@link #append} without blocking. */
  public CompletableFuture<Long> appendAsync(byte[] record) {
    return store(Records.appendOne(path, ByteBuffer.wrap(record.clone())));
  }

  /** Appends one or more records, all or none, and returns the offset of the first. */
  public long appendAll(List<byte[]> records) {
    return Call.await(appendAllAsync(records));
  }

  /** Does {@link #appendAll} without blocking. */
  public CompletableFuture<Long> appendAllAsync(List<byte[]> records) {
    return store(Records.appendBatch(path, Records.encodeBatch(records)));
  }

  /**
   * Appends the records only if the first gets this offset, and otherwise fails with {@link
   * ErrorKind#WRONG_OFFSET}. Returns the offset.
   */
  public long appendAt(long offset, List<byte[]> records) {
    return Call.await(appendAtAsync(offset, records));
  }

  /** Does {@link #appendAt} without blocking. */
  public CompletableFuture<Long> appendAtAsync(long offset, List<byte[]> records) {
    return store(
        Records.appendBatch(path, Records.encodeBatch(records))
            .query("expected_offset", Arguments.offset(offset)));
  }

  /**
   * Appends records with their own times, only if the first gets this offset. The times must not
   * decrease, and must lie between the partition's last change and now. With no records, the next
   * offset moves up to this one.
   */
  public void importRecords(long offset, List<TimedRecord> records) {
    Call.await(importRecordsAsync(offset, records));
  }

  /** Does {@link #importRecords} without blocking. */
  public CompletableFuture<Void> importRecordsAsync(long offset, List<TimedRecord> records) {
    return call(
        Request.write("POST", path.route("/imports"), Request.DONE)
            .query("offset", Arguments.offset(offset))
            .body(Records.MEDIA_TYPE, Records.encodeImport(records)));
  }

  /** Returns the record at an offset, or nothing if there is none yet. */
  public Optional<byte[]> get(long offset) {
    return Call.await(getAsync(offset));
  }

  /** Does {@link #get} without blocking. */
  public CompletableFuture<Optional<byte[]>> getAsync(long offset) {
    String route = path.route("/records/" + Arguments.offset(offset));
    return call(
        Request.read(route, body -> Optional.of(Records.decodeOne(body))),
        ErrorKind.NO_RECORD,
        Optional.empty());
  }

  /** Reads a run of records. */
  public RecordRange fetch(Fetch fetch) {
    return Call.await(fetchAsync(fetch));
  }

  /** Does {@link #fetch} without blocking. */
  public CompletableFuture<RecordRange> fetchAsync(Fetch fetch) {
    Request<RecordRange> request = fetch.request(path);
    return Call.start(loop, fetch.extend(deadline), scope -> router().send(request, scope));
  }

  /** Returns the partition's primary and offsets. */
  public PartitionInfo info() {
    return Call.await(infoAsync());
  }

  /** Does {@link #info} without blocking. */
  public CompletableFuture<PartitionInfo> infoAsync() {
    return call(Request.read(path.route(""), INFO));
  }

  /** Returns the partition's id, offsets, policy and positions. */
  public PartitionDetails details() {
    return Call.await(detailsAsync());
  }

  /** Does {@link #details} without blocking. */
  public CompletableFuture<PartitionDetails> detailsAsync() {
    return call(PartitionDetails.request(path));
  }

  /** Makes the partition if there is none. */
  public PartitionInfo create() {
    return Call.await(createAsync());
  }

  /** Does {@link #create} without blocking. */
  public CompletableFuture<PartitionInfo> createAsync() {
    return call(Request.write("PUT", path.route(""), INFO));
  }

  /** Drops the records before an offset, which is at most the next. */
  public PartitionInfo trim(long before) {
    return Call.await(trimAsync(before));
  }

  /** Does {@link #trim} without blocking. */
  public CompletableFuture<PartitionInfo> trimAsync(long before) {
    return call(
        Request.write("POST", path.route("/trim"), INFO).field("before", Arguments.offset(before)));
  }

  /** Deletes the partition. A new one of its name starts at offset 0. */
  public void delete() {
    Call.await(deleteAsync());
  }

  /** Does {@link #delete} without blocking. */
  public CompletableFuture<Void> deleteAsync() {
    return call(Request.write("DELETE", path.route(""), Request.DONE));
  }

  /** Replaces the partition's limits and compression. It makes the partition if there is none. */
  public void setPolicy(Policy policy) {
    Call.await(setPolicyAsync(policy));
  }

  /** Does {@link #setPolicy} without blocking. */
  public CompletableFuture<Void> setPolicyAsync(Policy policy) {
    Arguments.require(
        policy.compression() != Compression.OTHER,
        "this client cannot set that compression; choose another");
    return call(Request.write("PUT", path.route("/policy"), Request.DONE).body(policy.toJson()));
  }

  /** Returns a consumer's position, if it has one. */
  public OptionalLong position(String consumer) {
    return Call.await(positionAsync(consumer));
  }

  /** Does {@link #position} without blocking. */
  public CompletableFuture<OptionalLong> positionAsync(String consumer) {
    return call(
        Request.read(path.position(consumer), Request.OFFSET.andThen(OptionalLong::of)),
        ErrorKind.NO_POSITION,
        OptionalLong.empty());
  }

  /** Returns every consumer's position. */
  public Map<String, Long> positions() {
    return Call.await(positionsAsync());
  }

  /** Does {@link #positions} without blocking. */
  public CompletableFuture<Map<String, Long>> positionsAsync() {
    return call(
        Request.read(
            path.route("/positions"), Request.json(answer -> answer.get("positions").numbers())));
  }

  /** Stores a consumer's position, which is at most the next offset. */
  public void setPosition(String consumer, long offset) {
    Call.await(setPositionAsync(consumer, offset));
  }

  /** Does {@link #setPosition} without blocking. */
  public CompletableFuture<Void> setPositionAsync(String consumer, long offset) {
    return call(putPosition(consumer, offset));
  }

  /**
   * Stores a consumer's position only if it has the expected one, where empty means none. Otherwise
   * it fails with {@link ErrorKind#WRONG_POSITION}.
   */
  public void setPositionIf(String consumer, OptionalLong expected, long offset) {
    Call.await(setPositionIfAsync(consumer, expected, offset));
  }

  /** Does {@link #setPositionIf} without blocking. */
  public CompletableFuture<Void> setPositionIfAsync(
      String consumer, OptionalLong expected, long offset) {
    Object condition = expected.isPresent() ? Arguments.offset(expected.getAsLong()) : "none";
    return call(putPosition(consumer, offset).query("expected_position", condition));
  }

  /** Removes a consumer's position, if it has one. */
  public void removePosition(String consumer) {
    Call.await(removePositionAsync(consumer));
  }

  /** Does {@link #removePosition} without blocking. */
  public CompletableFuture<Void> removePositionAsync(String consumer) {
    return call(
        Request.write("DELETE", path.position(consumer), Request.DONE),
        ErrorKind.NO_POSITION,
        null);
  }

  @Override
  public String toString() {
    return "Partition[" + name + "]";
  }

  private Request<Void> putPosition(String consumer, long offset) {
    return Request.write("PUT", path.position(consumer), Request.DONE)
        .field("offset", Arguments.offset(offset));
  }

  private CompletableFuture<Long> store(Request<Long> append) {
    return Call.start(
        loop, deadline, scope -> directory.find(path).sessions().append(path, append, scope));
  }

  private <T> CompletableFuture<T> call(Request<T> request) {
    return Call.start(loop, deadline, scope -> router().send(request, scope));
  }

  private <T> CompletableFuture<T> call(Request<T> request, ErrorKind absence, T whenAbsent) {
    return Call.start(
        loop,
        deadline,
        scope -> Futures.orElse(router().send(request, scope), absence, whenAbsent));
  }

  private Router router() {
    return directory.find(path).router();
  }
}
