package barelog.client;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * Gives a partition's records in order, each once, and waits at the end for more. It reads up to 12
 * MiB ahead, and waits for as long as the cluster is away. A wait that is cancelled, interrupted or
 * timed out loses no record.
 *
 * <p>It ends with a failure if its next record is trimmed or lost, or the partition is deleted. One
 * caller at a time takes records, and any thread may commit or close.
 */
public final class Consumer implements AutoCloseable {
  private final Loop loop;
  private final Duration deadline;
  private final Reader reader;
  private final Inbox inbox;

  /** Null if it has no name. */
  private final Committer committer;

  private Consumer(Loop loop, Duration deadline, Reader reader, Committer committer) {
    this.loop = loop;
    this.deadline = deadline;
    this.reader = reader;
    this.inbox = reader.inbox();
    this.committer = committer;
  }

  /** Waits for the next record. */
  public StoredRecord next() {
    return inbox.takeOne();
  }

  /** Waits for the next records, of which there is at least one. */
  public List<StoredRecord> nextBatch() {
    return inbox.takeAll(Long.MAX_VALUE);
  }

  /** Waits for the next records, and returns none if this time passes first. */
  public List<StoredRecord> nextBatch(Duration timeout) {
    return inbox.takeAll(
        timeout.isNegative() ? 0 : Arguments.min(timeout, Arguments.FOREVER).toNanos());
  }

  /** Does {@link #nextBatch()} without blocking. */
  public CompletableFuture<List<StoredRecord>> nextBatchAsync() {
    return inbox.takeAllLater();
  }

  /** Returns the offset after the last record that it has given. */
  public long position() {
    return inbox.position();
  }

  /**
   * Stores its {@link #position} under its name, so that the next consumer of that name goes on
   * from there. It fails with {@link ErrorKind#WRONG_POSITION} if another has changed the stored
   * one.
   *
   * @throws IllegalStateException if it has no name
   */
  public void commit() {
    Call.await(commitAsync());
  }

  /** Does {@link #commit} without blocking. */
  public CompletableFuture<Void> commitAsync() {
    if (committer == null) {
      throw new IllegalStateException(
          "the consumer has no name to store its position under; give its builder one");
    }
    long position = position();
    return Call.start(loop, deadline, scope -> committer.commit(position, scope));
  }

  /** Stops reading, and fails any wait with {@link ErrorKind#CANCELLED}. It does not commit. */
  @Override
  public void close() {
    reader.close("the consumer is closed; open a new one");
  }

  /** The options of a consumer. By default it has no name, and begins at the first record. */
  public static final class Builder {
    /** How to find the offset to begin at. A null offset means the first that is kept by then. */
    private interface Start {
      CompletableFuture<Long> find(PartitionDetails details, Router router, Scope scope);
    }

    private final Loop loop;
    private final Directory directory;
    private final PartitionPath path;
    private final Duration deadline;
    private String name;
    private Start start = (details, router, scope) -> CompletableFuture.completedFuture(null);

    Builder(Loop loop, Directory directory, PartitionPath path, Duration deadline) {
      this.loop = loop;
      this.directory = directory;
      this.path = path;
      this.deadline = deadline;
    }

    /**
     * Sets the name that it commits under. If a position is stored under that name, it begins
     * there, whatever other start is set.
     */
    public Builder name(String consumer) {
      Names.segment("consumer", consumer);
      name = consumer;
      return this;
    }

    /** Begins at an offset. */
    public Builder startAt(long offset) {
      Arguments.offset(offset);
      start = (details, router, scope) -> CompletableFuture.completedFuture(offset);
      return this;
    }

    /** Begins at the first record that is not older than a time, or else at the end. */
    public Builder startAt(Instant time) {
      Fetch fetch = Fetch.since(time).withCount(1);
      start =
          (details, router, scope) ->
              router
                  .send(fetch.request(path.withId(details.id())), scope)
                  .thenApply(range -> range.nextOffset() - range.records().size());
      return this;
    }

    /** Begins at the next record that is appended. */
    public Builder startAtEnd() {
      start = (details, router, scope) -> CompletableFuture.completedFuture(details.nextOffset());
      return this;
    }

    /** Finds where to begin, and starts reading. The partition must exist. */
    public Consumer open() {
      return Call.await(openAsync());
    }

    /** Does {@link #open} without blocking. */
    public CompletableFuture<Consumer> openAsync() {
      String named = name;
      Start chosen = start;
      CompletableFuture<Consumer> opened = new CompletableFuture<>();
      CompletableFuture<Consumer> call =
          Call.start(
              loop,
              deadline,
              scope ->
                  begin(named, chosen, scope)
                      .whenComplete((consumer, thrown) -> opened.complete(consumer)));
      // One that opens just as its call is given up has nobody to close it.
      call.whenComplete(
          (given, thrown) ->
              opened.thenAccept(
                  consumer -> {
                    if (consumer != null && consumer != given) {
                      consumer.close();
                    }
                  }));
      return call;
    }

    private CompletableFuture<Consumer> begin(String named, Start chosen, Scope scope) {
      Router router = directory.find(path).router();
      return router
          .send(PartitionDetails.request(path), scope)
          .thenCompose(
              details -> {
                Long stored = named == null ? null : details.positions().get(named);
                CompletableFuture<Long> from =
                    stored == null
                        ? chosen.find(details, router, scope)
                        : CompletableFuture.completedFuture(stored);
                return from.thenApply(offset -> assemble(router, details, named, offset));
              });
    }

    private Consumer assemble(Router router, PartitionDetails details, String named, Long from) {
      PartitionPath identified = path.withId(details.id());
      Committer committer =
          named == null
              ? null
              : new Committer(router, identified.position(named), details.positions().get(named));
      Fetch first = from == null ? Fetch.first() : Fetch.from(from);
      long position = from == null ? details.firstOffset() : from;
      Reader reader = new Reader(loop, router, identified, deadline, first, position);
      return new Consumer(loop, deadline, reader, committer);
    }
  }
}
