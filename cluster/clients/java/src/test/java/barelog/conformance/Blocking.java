package barelog.conformance;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;

/** A call that blocks. To cancel it interrupts it, and the client's reaction is its outcome. */
final class Blocking extends CompletableFuture<Object> {
  private Thread thread;
  private boolean interrupted;

  Blocking(Executor executor, Supplier<Object> call) {
    executor.execute(() -> run(call));
  }

  @Override
  public synchronized boolean cancel(boolean mayInterruptIfRunning) {
    interrupted = true;
    if (thread != null) {
      thread.interrupt();
    }
    return false;
  }

  private void run(Supplier<Object> call) {
    runOn(Thread.currentThread());
    try {
      complete(call.get());
    } catch (RuntimeException e) {
      completeExceptionally(e);
    } finally {
      runOn(null);
    }
  }

  private synchronized void runOn(Thread current) {
    thread = current;
    if (interrupted) {
      cancel(true);
    }
  }
}
