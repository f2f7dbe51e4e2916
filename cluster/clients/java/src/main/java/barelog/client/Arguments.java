package barelog.client;

import java.time.Duration;
import java.time.Instant;

/** Checks of what callers pass, and its conversion to the server's units. */
final class Arguments {
  /** Longer times are cut to this, so that sums of nanoseconds cannot overflow. */
  static final Duration FOREVER = Duration.ofDays(365);

  private Arguments() {}

  static void require(boolean holds, String otherwise) {
    if (!holds) {
      throw new IllegalArgumentException(otherwise);
    }
  }

  static long notNegative(String what, long value) {
    if (value < 0) {
      throw new IllegalArgumentException(what + " must not be negative, and is " + value);
    }
    return value;
  }

  static long offset(long offset) {
    return notNegative("an offset", offset);
  }

  static Duration timeout(String what, Duration time) {
    require(!time.isNegative() && !time.isZero(), what + " must be more than zero");
    return min(time, FOREVER);
  }

  static Duration min(Duration one, Duration other) {
    return one.compareTo(other) <= 0 ? one : other;
  }

  /** Microseconds since 1970, rounded down and cut to what a server can take. */
  static long micros(Instant time) {
    if (time.getEpochSecond() >= Long.MAX_VALUE / 1_000_000) {
      return Long.MAX_VALUE;
    }
    return time.getEpochSecond() < 0
        ? 0
        : time.getEpochSecond() * 1_000_000 + time.getNano() / 1000;
  }
}
