package barelog.client;

import java.time.Duration;

/** Finds out a connection that has gone silent while requests are open. */
final class Heartbeat {
  private static final long QUIET = Duration.ofSeconds(1).toNanos();
  private static final long TICK = Duration.ofMillis(100).toNanos();

  /** What is watched. */
  interface Peer {
    boolean hasOpenRequests();

    void ping();

    void drop(String why);
  }

  private final Loop loop;
  private final long patience;
  private final Peer peer;
  private long heardAt = System.nanoTime();
  private long pingedAt;
  private boolean pinged;
  private boolean running;

  Heartbeat(Loop loop, Duration patience, Peer peer) {
    this.loop = loop;
    this.patience = patience.toNanos();
    this.peer = peer;
  }

  void heard() {
    heardAt = System.nanoTime();
    pinged = false;
  }

  void start() {
    if (!running) {
      running = true;
      loop.schedule(TICK, this::tick);
    }
  }

  /**
   * A ping stays due when its requests give up, or short deadlines would keep a dead connection.
   */
  private void tick() {
    running = false;
    long now = System.nanoTime();
    if (pinged && now - pingedAt >= patience) {
      peer.drop("the node did not answer a ping");
    } else if (pinged || peer.hasOpenRequests()) {
      if (!pinged && now - heardAt >= QUIET) {
        pinged = true;
        pingedAt = now;
        peer.ping();
      }
      start();
    }
  }
}
