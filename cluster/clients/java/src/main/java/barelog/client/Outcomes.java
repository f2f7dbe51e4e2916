package barelog.client;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** The outcomes of the records that were gathered into one batch, kept once for all of them. */
final class Outcomes {
  /** Records with a like outcome. A batch has several runs only if it was too large and split. */
  private record Run(int start, int end, long firstOffset, BarelogException failure) {}

  private record Waiter(int place, CompletableFuture<Long> future) {}

  private final List<Run> runs = new ArrayList<>(1);
  private final List<Waiter> waiters = new ArrayList<>();
  private volatile int resolved;

  boolean has(int place) {
    return place < resolved;
  }

  /** Gives the next so many records their offsets, or a failure that is not null. */
  synchronized void resolve(int count, long firstOffset, BarelogException failure) {
    Run run = new Run(resolved, resolved + count, firstOffset, failure);
    runs.add(run);
    resolved = run.end();
    notifyAll();
    if (!waiters.isEmpty()) {
      List<Waiter> due = waiters.stream().filter(waiter -> has(waiter.place())).toList();
      waiters.removeIf(waiter -> has(waiter.place()));
      Loop.WORKERS.execute(() -> due.forEach(waiter -> complete(waiter, run)));
    }
  }

  synchronized long await(int place) {
    while (!has(place)) {
      try {
        wait();
      } catch (InterruptedException e) {
        throw BarelogException.interrupted(e, true);
      }
    }
    Run run = runOf(place);
    if (run.failure() != null) {
      throw run.failure().here();
    }
    return run.firstOffset() + place - run.start();
  }

  synchronized CompletableFuture<Long> future(int place) {
    Waiter waiter = new Waiter(place, new CompletableFuture<>());
    if (has(place)) {
      complete(waiter, runOf(place));
    } else {
      waiters.add(waiter);
    }
    return waiter.future();
  }

  private Run runOf(int place) {
    int index = 0;
    while (runs.get(index).end() <= place) {
      index++;
    }
    return runs.get(index);
  }

  private static void complete(Waiter waiter, Run run) {
    if (run.failure() == null) {
      waiter.future().complete(run.firstOffset() + waiter.place() - run.start());
    } else {
      waiter.future().completeExceptionally(run.failure());
    }
  }
}
