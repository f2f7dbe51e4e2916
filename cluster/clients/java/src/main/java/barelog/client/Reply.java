package barelog.client;

import java.nio.ByteBuffer;

/** How an attempt has ended. */
sealed interface Reply {
  /** Someone has answered, though perhaps not barelog. */
  record Answer(int status, ByteBuffer body) implements Reply {}

  /** No answer came. */
  record Silence(Cause cause, String why) implements Reply {}

  /** What is known of a request that has no answer. */
  enum Cause {
    /** It never left, or the node has said that it will not take it up. */
    UNSENT,
    /** It never left, for a reason that waiting does not mend. */
    TLS,
    /** The node may have it. */
    LOST,
    /** The node may have it, and may still be working on it. */
    TIMED_OUT
  }
}
