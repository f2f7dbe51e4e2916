package barelog.client;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;

/**
 * Takes a producer's batches to the primary, under an ordered session.
 *
 * <p>The oldest batch is an ordinary call, with all its retries. Once that is stored, the others
 * follow it with one attempt each and without waiting. If one of those fails, it is the oldest, and
 * all begins again.
 */
final class Sender {
  /** No further batch is sent while so many bytes await their answers. */
  private static final int WINDOW_BYTES = 16 << 20;

  private record Flight(Batch batch, Scope scope, CompletableFuture<Long> offset) {}

  private final Loop loop;
  private final Directory directory;
  private final PartitionPath path;
  private final Duration deadline;
  private final Accumulator accumulator;
  private final Runnable closeHook;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final Deque<Flight> flights = new ArrayDeque<>();

  /** The batches after those in flight. An ordinary call leaves its batch in here. */
  private final Deque<Batch> queued = new ArrayDeque<>();

  /** Its last number is that of the batch before the oldest. */
  private Session session;

  /** The oldest batch's ordinary call, or null. */
  private Scope ordinary;

  /** The way by which batches may follow without waiting, or null. */
  private Route route;

  private long bytesInFlight;

  /** The largest batch that the server is not known to refuse. */
  private int limit = Integer.MAX_VALUE;

  private boolean lingering;
  private boolean ended;

  Sender(Loop loop, Directory directory, PartitionPath path, Duration deadline, long bufferBytes) {
    this.loop = loop;
    this.directory = directory;
    this.path = path;
    this.deadline = deadline;
    accumulator = new Accumulator(bufferBytes, () -> loop.execute(this::advance));
    closeHook = () -> loop.execute(this::abort);
    loop.addCloseHook(closeHook);
    if (loop.isClosed()) {
      throw new BarelogException(ErrorKind.CANCELLED, Loop.CLOSED);
    }
  }

  Accumulator accumulator() {
    return accumulator;
  }

  /** Opens when every record has its outcome, and the session is ended. */
  CountDownLatch stopped() {
    return stopped;
  }

  private void advance() {
    while (!ended && ordinary == null && (flights.isEmpty() || hasRoom())) {
      if (queued.isEmpty() && !refill()) {
        return;
      }
      if (route != null && !route.hasExpired()) {
        launch(queued.remove());
      } else if (flights.isEmpty()) {
        ordinary = new Scope(loop, deadline);
        sendOldest();
      } else {
        return;
      }
    }
  }

  private boolean hasRoom() {
    return flights.size() < session.window() && bytesInFlight < WINDOW_BYTES;
  }

  private boolean refill() {
    Batch batch = accumulator.take(!flights.isEmpty());
    if (batch != null) {
      queued.addAll(batch.split(limit));
      return true;
    }
    long wait = accumulator.nanosUntilDue();
    if (accumulator.isFinished()) {
      end();
    } else if (wait >= 0 && !lingering) {
      lingering = true;
      loop.schedule(
          wait,
          () -> {
            lingering = false;
            advance();
          });
    }
    return false;
  }

  private void sendOldest() {
    Router router = directory.find(path).router();
    Session.reuseOrOpen(router, path, true, () -> session, ordinary)
        .thenCompose(
            opened -> {
              session = opened;
              return router.send(numbered(queued.element()), ordinary);
            })
        .whenComplete(
            (offset, thrown) -> {
              if (ended) {
                return;
              }
              if (thrown != null) {
                oldestFailed(BarelogException.from(thrown));
                return;
              }
              ordinary = null;
              route = router.knownRoute().orElse(null);
              stored(queued.remove(), offset);
              advance();
            });
  }

  private void oldestFailed(BarelogException failure) {
    Batch oldest = queued.element();
    if (oldest.isInDoubt() || failure.isUnknown()) {
      fail(failure.unknownIf(true));
      return;
    }
    // The session stores no later batch without this one, so another session may take them all.
    queued.forEach(Batch::clearDoubt);
    if (Session.isLost(failure)) {
      session = null;
      retryOldest(failure);
    } else if (failure.kind() == ErrorKind.TOO_LARGE && oldest.count() > 1) {
      limit = oldest.size() / 2;
      List<Batch> whole = List.copyOf(queued);
      queued.clear();
      whole.forEach(batch -> queued.addAll(batch.split(limit)));
      endSession();
      sendOldest();
    } else {
      fail(failure);
    }
  }

  private void retryOldest(BarelogException failure) {
    ordinary
        .backOff()
        .thenAccept(
            hasTime -> {
              if (ended) {
                return;
              }
              if (hasTime) {
                sendOldest();
              } else {
                fail(failure);
              }
            });
  }

  private void launch(Batch batch) {
    Scope scope = new Scope(loop, deadline);
    Flight flight = new Flight(batch, scope, Router.sendOnce(route, numbered(batch), scope));
    flights.add(flight);
    bytesInFlight += batch.size();
    flight.offset().whenComplete((offset, thrown) -> takeAnswers());
  }

  private Request<Long> numbered(Batch batch) {
    return batch.request(path).inSession(session.id(), session.lastNumber() + 1 + flights.size());
  }

  private void takeAnswers() {
    while (!flights.isEmpty() && flights.element().offset().isDone()) {
      if (flights.element().offset().isCompletedExceptionally()) {
        recall();
      } else {
        Flight oldest = flights.remove();
        bytesInFlight -= oldest.batch().size();
        stored(oldest.batch(), oldest.offset().join());
      }
    }
    advance();
  }

  private void recall() {
    while (!flights.isEmpty()) {
      Flight newest = flights.removeLast();
      newest.batch().doubtIf(newest.scope().cancel("an earlier batch has failed").isUnknown());
      queued.addFirst(newest.batch());
    }
    bytesInFlight = 0;
    route = null;
  }

  private void stored(Batch batch, long offset) {
    session.spendNumber();
    batch.succeed(offset);
    accumulator.release(batch.size());
  }

  private void abort() {
    if (!ended) {
      recall();
      if (ordinary != null) {
        queued.element().doubtIf(ordinary.cancel(Loop.CLOSED).isUnknown());
      }
      boolean unknown = !queued.isEmpty() && queued.element().isInDoubt();
      fail(new BarelogException(ErrorKind.CANCELLED, Loop.CLOSED).unknownIf(unknown));
    }
    stopped.countDown();
  }

  /** The failure is the oldest batch's. */
  private void fail(BarelogException failure) {
    List<Batch> batches = new ArrayList<>(queued);
    queued.clear();
    batches.addAll(accumulator.fail(failure));
    BarelogException later = failure.ofLaterRecord();
    for (Batch batch : batches) {
      boolean unknown = failure.isUnknown() && batch.isInDoubt();
      batch.fail(batch == batches.get(0) ? failure : later.unknownIf(unknown));
    }
    end();
  }

  private void end() {
    ended = true;
    endSession()
        .thenRun(
            () -> {
              loop.removeCloseHook(closeHook);
              stopped.countDown();
            });
  }

  private CompletableFuture<Void> endSession() {
    Session last = session;
    session = null;
    return last == null ? CompletableFuture.completedFuture(null) : last.end(loop, deadline);
  }
}
