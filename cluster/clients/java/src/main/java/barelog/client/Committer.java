package barelog.client;

import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;

/** Stores the position of a consumer that has a name, and notices a second one of that name. */
final class Committer {
  private final Router router;
  private final String route;
  private final Turns turns = new Turns(1, "the consumer's earlier commits took up the deadline");

  /** The positions that were sent since the confirmed one, and may be stored. */
  private final NavigableSet<Long> doubtful = new TreeSet<>();

  /** The last position that is known to be stored, or null. */
  private Long confirmed;

  Committer(Router router, String route, Long confirmed) {
    this.router = router;
    this.route = route;
    this.confirmed = confirmed;
  }

  CompletableFuture<Void> commit(long position, Scope scope) {
    return turns.run(scope, () -> store(position, scope));
  }

  private CompletableFuture<Void> store(long position, Scope scope) {
    if (confirmed != null && confirmed >= position) {
      return CompletableFuture.completedFuture(null);
    }
    // Positions only rise, so the condition refuses a copy that comes late.
    Request<Void> request =
        new Request<>("PUT", route, Request.Replay.GUARDED, Request.DONE)
            .query("expected_position", confirmed == null ? "none" : confirmed)
            .field("offset", position);
    return Futures.recover(
        router.send(request, scope).thenRun(() -> confirm(position)),
        failure -> {
          if (failure.isUnknown()) {
            doubtful.add(position);
          }
          long found = failure.position().orElse(-1);
          if (!doubtful.contains(found)) {
            return CompletableFuture.failedFuture(failure);
          }
          confirm(found);
          if (found < position) {
            scope.clearDoubt();
          }
          return store(position, scope);
        });
  }

  private void confirm(long position) {
    confirmed = position;
    doubtful.headSet(position, true).clear();
  }
}
