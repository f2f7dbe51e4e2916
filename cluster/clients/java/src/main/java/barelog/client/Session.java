package barelog.client;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** A session of a partition, under which an append may be sent again. */
final class Session {
  /** How long the ending of sessions may hold up a close. */
  private static final Duration MAX_ENDING = Duration.ofSeconds(2);

  private final Router router;
  private final PartitionPath path;
  private final String id;
  private final int window;
  private long lastNumber;

  private Session(Router router, PartitionPath path, Json opened) {
    this.router = router;
    this.path = path;
    id = opened.get("session").text();
    window = Math.max(1, opened.get("window").optional(Json::count).orElse(1));
    if (id.isEmpty() || !id.chars().allMatch(letter -> letter > ' ' && letter <= '~')) {
      throw new Malformed("the session's id does not fit a header");
    }
  }

  /** Opens one only if {@code spare} gives null. */
  static CompletableFuture<Session> reuseOrOpen(
      Router router, PartitionPath path, boolean ordered, Supplier<Session> spare, Scope scope) {
    Session idle = spare.get();
    return idle == null
        ? open(router, path, ordered, spare, scope)
        : CompletableFuture.completedFuture(idle);
  }

  /** While the partition has too many sessions, a {@code spare} one that is not null will do. */
  static CompletableFuture<Session> open(
      Router router, PartitionPath path, boolean ordered, Supplier<Session> spare, Scope scope) {
    Request<Session> request =
        new Request<>(
                "POST",
                path.route("/sessions"),
                Request.Replay.OPENS_SESSION,
                Request.json(opened -> new Session(router, path, opened)))
            .query("ordered", ordered ? true : null);
    return Futures.recover(
        router.send(request, scope),
        // An open finds no partition when a deletion overtakes it.
        failure ->
            failure.kind() == ErrorKind.BUSY || failure.kind() == ErrorKind.NO_PARTITION
                ? Futures.retry(
                    scope, failure, () -> reuseOrOpen(router, path, ordered, spare, scope))
                : CompletableFuture.failedFuture(failure));
  }

  static boolean isLost(BarelogException failure) {
    return failure.kind() == ErrorKind.SESSION_GONE || failure.kind() == ErrorKind.NO_PARTITION;
  }

  String id() {
    return id;
  }

  /** How many appends it may have in flight. */
  int window() {
    return window;
  }

  long lastNumber() {
    return lastNumber;
  }

  long spendNumber() {
    return ++lastNumber;
  }

  /** It cannot fail. A session that is not ended does no harm, since the server displaces it. */
  CompletableFuture<Void> end(Loop loop, Duration deadline) {
    String route = path.route("/sessions/" + Names.encode(id));
    Request<Void> request = new Request<>("DELETE", route, Request.Replay.HARMLESS, Request.DONE);
    return router
        .send(request, new Scope(loop, Arguments.min(deadline, MAX_ENDING)))
        .exceptionally(failure -> null);
  }
}
