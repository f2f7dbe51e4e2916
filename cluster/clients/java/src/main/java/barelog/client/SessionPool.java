package barelog.client;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Sends a partition's appends, each under a session, so that a retry stores nothing twice. */
final class SessionPool {
  /** A quarter of what a partition keeps for all its clients. */
  private static final int MAX_SESSIONS = 256;

  private final Router router;
  private final Turns turns =
      new Turns(
          MAX_SESSIONS,
          "the partition's other appends took up the deadline; use batches or a producer");

  /** A stack, so that a server displaces the sessions that a burst has left over. */
  private final Deque<Session> idle = new ArrayDeque<>();

  SessionPool(Router router) {
    this.router = router;
  }

  boolean isIdle() {
    return turns.isIdle();
  }

  CompletableFuture<Long> append(PartitionPath path, Request<Long> request, Scope scope) {
    return turns.run(
        scope,
        () ->
            inAnySession(
                Session.reuseOrOpen(router, path, false, idle::poll, scope), path, request, scope));
  }

  List<CompletableFuture<Void>> endIdleSessions(Loop loop, Duration deadline) {
    List<CompletableFuture<Void>> endings =
        idle.stream().map(session -> session.end(loop, deadline)).toList();
    idle.clear();
    return endings;
  }

  /** The router retries under one number. Another is only for what is certainly not stored. */
  private CompletableFuture<Long> inAnySession(
      CompletableFuture<Session> first, PartitionPath path, Request<Long> request, Scope scope) {
    return Futures.recover(
        first.thenCompose(session -> inSession(session, request, scope)),
        failure ->
            Session.isLost(failure) && !failure.isUnknown()
                ? Futures.retry(scope, failure, () -> inNewSession(path, request, scope))
                : CompletableFuture.failedFuture(failure));
  }

  /** The idle ones are likely lost as well, and a backoff for each could outlast the deadline. */
  private CompletableFuture<Long> inNewSession(
      PartitionPath path, Request<Long> request, Scope scope) {
    return inAnySession(Session.open(router, path, false, idle::poll, scope), path, request, scope);
  }

  /**
   * The number is spent first, so an append that is cancelled never lends its answer to the next.
   */
  private CompletableFuture<Long> inSession(Session session, Request<Long> request, Scope scope) {
    return router
        .send(request.inSession(session.id(), session.spendNumber()), scope)
        .whenComplete(
            (offset, thrown) -> {
              if (thrown == null || !Session.isLost(BarelogException.from(thrown))) {
                idle.push(session);
              }
            });
  }
}
