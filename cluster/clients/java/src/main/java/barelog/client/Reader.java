package barelog.client;

import java.time.Duration;

/** Fetches one range after another for a consumer, through any number of failovers. */
final class Reader {
  private static final int RANGE_BYTES = 4 << 20;
  private static final Duration LONG_POLL = Duration.ofSeconds(20);
  private static final long PAUSE = Duration.ofMillis(200).toNanos();

  private final Loop loop;
  private final Router router;
  private final PartitionPath path;
  private final Duration deadline;
  private final Inbox inbox;
  private final Runnable closeHook = () -> close(Loop.CLOSED);
  private Fetch next;

  /** The fetch that is under way, or the one that a pause follows, or null. */
  private Scope fetching;

  Reader(
      Loop loop, Router router, PartitionPath path, Duration deadline, Fetch start, long position) {
    this.loop = loop;
    this.router = router;
    this.path = path;
    this.deadline = deadline;
    next = start;
    inbox = new Inbox(position, () -> loop.execute(this::read));
    loop.addCloseHook(closeHook);
    loop.execute(this::read);
  }

  Inbox inbox() {
    return inbox;
  }

  /** Any thread may call this. */
  void close(String why) {
    loop.removeCloseHook(closeHook);
    inbox.close(new BarelogException(ErrorKind.CANCELLED, why));
    loop.execute(
        () -> {
          if (fetching != null) {
            fetching.cancel(why);
          }
        });
  }

  private void read() {
    if (fetching != null || !inbox.wantsMore()) {
      return;
    }
    Fetch fetch = next.withMaxBytes(RANGE_BYTES).withWait(LONG_POLL);
    fetching = new Scope(loop, fetch.extend(deadline));
    router
        .send(fetch.request(path), fetching)
        .whenComplete(
            (range, thrown) -> {
              if (thrown == null) {
                received(range);
              } else {
                failed(BarelogException.from(thrown));
              }
            });
  }

  private void received(RecordRange range) {
    if (!range.records().isEmpty()) {
      next = Fetch.from(range.nextOffset());
      inbox.add(range.records());
    }
    resume();
  }

  private void failed(BarelogException failure) {
    switch (failure.kind()) {
      case UNREACHABLE, UNAVAILABLE, BUSY, NO_ANSWER -> loop.schedule(PAUSE, this::resume);
      default -> inbox.fail(failure);
    }
  }

  private void resume() {
    fetching = null;
    read();
  }
}
