package barelog.client;

import java.util.Optional;
import java.util.OptionalLong;

/**
 * What an attempt that did not succeed means for its call.
 *
 * @param doubtful whether it may have taken effect
 * @param retryable whether another node may do better
 * @param primary the address that the node gave as the primary's
 */
record Verdict(
    BarelogException failure, boolean doubtful, boolean retryable, Optional<String> primary) {
  static Verdict of(Reply reply) {
    if (reply instanceof Reply.Silence silence) {
      return switch (silence.cause()) {
        case UNSENT -> plain(ErrorKind.UNREACHABLE, silence.why(), false, true);
        case TLS -> plain(ErrorKind.TLS, silence.why(), false, true);
        case LOST, TIMED_OUT ->
            plain(ErrorKind.NO_ANSWER, "no answer came: " + silence.why(), true, true);
      };
    }
    Reply.Answer answer = (Reply.Answer) reply;
    try {
      return ofRefusal(Json.parse(answer.body()));
    } catch (Malformed e) {
      // Something else has answered, such as a proxy, and its word proves nothing.
      int status = answer.status();
      String why = "the answer, with status " + status + ", is not barelog's; check the roster";
      return plain(ErrorKind.PROTOCOL, why, true, status / 100 == 5 || status == 429);
    }
  }

  private static Verdict plain(ErrorKind kind, String why, boolean doubtful, boolean retryable) {
    return new Verdict(new BarelogException(kind, why), doubtful, retryable, Optional.empty());
  }

  private static Verdict ofRefusal(Json refusal) {
    String code = refusal.get("code").text();
    ErrorKind kind = kindOf(code);
    // "session_gone" speaks of earlier attempts. This one has stored nothing.
    boolean doubtful =
        !refusal.get("outcome").text().equals("not_stored") && kind != ErrorKind.SESSION_GONE;
    String field =
        switch (kind) {
          case TRIMMED -> "first_offset";
          case WRONG_POSITION -> "position";
          default -> "next_offset";
        };
    OptionalLong offset = refusal.get(field).optionalNumber();
    String message = refusal.get("message").optional(Json::text).orElse(code);
    return new Verdict(
        new BarelogException(
            kind, message, false, offset.isPresent() ? offset.getAsLong() : null, null),
        doubtful,
        doubtful || kind == ErrorKind.UNAVAILABLE || kind == ErrorKind.BUSY,
        refusal.get("primary_address").optional(Json::text));
  }

  private static ErrorKind kindOf(String code) {
    return switch (code) {
      case "not_primary", "unavailable", "too_slow" -> ErrorKind.UNAVAILABLE;
      case "busy" -> ErrorKind.BUSY;
      case "no_answer" -> ErrorKind.NO_ANSWER;
      case "session_gone" -> ErrorKind.SESSION_GONE;
      case "wrong_offset" -> ErrorKind.WRONG_OFFSET;
      case "wrong_position" -> ErrorKind.WRONG_POSITION;
      case "wrong_partition" -> ErrorKind.WRONG_PARTITION;
      case "out_of_range" -> ErrorKind.OUT_OF_RANGE;
      case "trimmed" -> ErrorKind.TRIMMED;
      case "no_partition" -> ErrorKind.NO_PARTITION;
      case "no_record" -> ErrorKind.NO_RECORD;
      case "no_position" -> ErrorKind.NO_POSITION;
      case "conflict" -> ErrorKind.CONFLICT;
      case "full" -> ErrorKind.FULL;
      case "too_large" -> ErrorKind.TOO_LARGE;
      case "damaged" -> ErrorKind.DAMAGED;
      case "bad_request" -> ErrorKind.INVALID;
      case "unauthorized", "forbidden" -> ErrorKind.UNAUTHORIZED;
      default -> ErrorKind.OTHER;
    };
  }

  boolean isFromThePrimary() {
    return switch (failure.kind()) {
      case WRONG_OFFSET, WRONG_POSITION, OUT_OF_RANGE, TRIMMED, NO_RECORD, NO_POSITION -> true;
      default -> false;
    };
  }
}
