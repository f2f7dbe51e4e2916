package barelog.client;

import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** Lets so many calls work at once. The others wait in order, each up to its deadline. */
final class Turns {
  private final int limit;
  private final String whenLate;
  private final Set<CompletableFuture<Void>> waiting = new LinkedHashSet<>();
  private int taken;
  private boolean admitting;

  Turns(int limit, String whenLate) {
    this.limit = limit;
    this.whenLate = whenLate;
  }

  boolean isIdle() {
    return taken == 0;
  }

  <T> CompletableFuture<T> run(Scope scope, Supplier<CompletableFuture<T>> work) {
    return take(scope).thenCompose(turn -> work.get().whenComplete((value, thrown) -> giveBack()));
  }

  private CompletableFuture<Void> take(Scope scope) {
    if (taken < limit) {
      taken++;
      return CompletableFuture.completedFuture(null);
    }
    CompletableFuture<Void> turn = new CompletableFuture<>();
    waiting.add(turn);
    Loop.Timer late =
        scope
            .loop()
            .schedule(
                scope.nanosLeft(),
                () -> turn.completeExceptionally(new BarelogException(ErrorKind.BUSY, whenLate)));
    return scope
        .await(turn)
        .whenComplete(
            (none, thrown) -> {
              late.cancel();
              waiting.remove(turn);
            });
  }

  /** Work that ends at once comes back here, and must not deepen the stack for each that waits. */
  private void giveBack() {
    taken--;
    if (admitting) {
      return;
    }
    admitting = true;
    while (taken < limit && !waiting.isEmpty()) {
      Iterator<CompletableFuture<Void>> oldest = waiting.iterator();
      CompletableFuture<Void> turn = oldest.next();
      oldest.remove();
      taken++;
      if (!turn.complete(null)) {
        taken--;
      }
    }
    admitting = false;
  }
}
