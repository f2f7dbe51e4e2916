package barelog.client;

import java.time.Duration;

/** A node, and whether it may forward to a primary that the roster does not name. */
record Route(Node node, boolean forwards, long forwardsUntil) {
  private static final long FORWARDING_LASTS = Duration.ofSeconds(10).toNanos();

  static Route to(Node node) {
    return new Route(node, false, 0);
  }

  static Route through(Node node) {
    return new Route(node, true, System.nanoTime() + FORWARDING_LASTS);
  }

  /** Whether it is time to look for the primary again. */
  boolean hasExpired() {
    return forwards && System.nanoTime() - forwardsUntil >= 0;
  }
}
