package barelog.client;

import io.netty.util.AsciiString;
import java.time.Duration;
import java.util.Collections;
import java.util.List;

/** How to talk to the nodes. {@code tls} and {@code authorization} may be null. */
record Settings(
    Tls tls, AsciiString authorization, Duration attemptTimeout, Duration connectTimeout) {
  String scheme() {
    return tls == null ? "http" : "https";
  }

  /** A user who raises the timeouts has a slow link, on which a ping is slow too. */
  Duration pingTimeout() {
    return Collections.max(List.of(Duration.ofSeconds(2), attemptTimeout, connectTimeout))
        .multipliedBy(2);
  }

  /** Leaves out the token. */
  @Override
  public String toString() {
    return "Settings[" + scheme() + "]";
  }
}
