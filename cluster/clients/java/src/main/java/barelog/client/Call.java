package barelog.client;

import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.Function;

/** The future that a user holds, for work that runs on the loop. To complete it stops the work. */
final class Call<T> extends CompletableFuture<T> {
  private final Scope scope;
  private final Runnable closeHook = this::clientClosed;

  /** A thread blocks for it, so it has no callbacks that could hold up the loop. */
  private volatile boolean awaited;

  private volatile boolean ended;
  private volatile boolean cancelling;

  private Call(Scope scope) {
    this.scope = scope;
  }

  static <T> CompletableFuture<T> start(
      Loop loop, Duration deadline, Function<Scope, CompletableFuture<T>> work) {
    Call<T> call = new Call<>(new Scope(loop, deadline));
    call.whenComplete((value, thrown) -> call.release());
    loop.addCloseHook(call.closeHook);
    loop.execute(
        () ->
            CompletableFuture.completedFuture(call.scope)
                .thenCompose(work)
                .whenComplete(call::end));
    return call;
  }

  /** Blocks for a future that {@link #start} has just returned. An interrupt cancels it. */
  static <T> T await(CompletableFuture<T> future) {
    ((Call<T>) future).awaited = true;
    boolean interrupted = false;
    try {
      while (true) {
        try {
          return future.get();
        } catch (InterruptedException e) {
          interrupted = true;
          future.cancel(true);
        } catch (ExecutionException | CancellationException e) {
          throw BarelogException.from(e).here();
        }
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  @Override
  public boolean cancel(boolean mayInterruptIfRunning) {
    if (!isDone()) {
      cancelling = true;
      completeExceptionally(cancellation(scope.cancel("the call was cancelled")));
    }
    return isCancelled();
  }

  /** What makes a future count as cancelled, with the outcome as its cause. */
  static CancellationException cancellation(BarelogException outcome) {
    CancellationException cancelled = new CancellationException(outcome.getMessage());
    cancelled.initCause(outcome);
    return cancelled;
  }

  private void clientClosed() {
    if (!ended) {
      end(null, scope.cancel(Loop.CLOSED));
    }
  }

  private void end(T value, Throwable thrown) {
    ended = true;
    if (cancelling) {
      return;
    }
    Runnable deliver =
        thrown == null
            ? () -> complete(value)
            : () -> completeExceptionally(BarelogException.from(thrown));
    if (awaited) {
      deliver.run();
    } else {
      Loop.WORKERS.execute(deliver);
    }
  }

  private void release() {
    scope.loop().removeCloseHook(closeHook);
    if (!ended) {
      scope.cancel("the call was given up");
    }
  }
}
