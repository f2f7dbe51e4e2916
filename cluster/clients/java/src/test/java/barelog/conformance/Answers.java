package barelog.conformance;

import barelog.client.BarelogException;
import barelog.client.ErrorKind;
import barelog.client.Policy;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonNull;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.lang.reflect.RecordComponent;
import java.time.Duration;
import java.time.Instant;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/** The client's values and failures, in the suite's JSON. */
final class Answers {
  private record Failure(
      ErrorKind kind,
      boolean unknown,
      String message,
      OptionalLong nextOffset,
      OptionalLong firstOffset,
      OptionalLong position,
      OptionalLong lostUntil) {}

  private record Limits(Optional<Long> maxAgeMs, OptionalLong maxBytes, Enum<?> compression) {}

  private Answers() {}

  static JsonElement failure(Throwable thrown) {
    BarelogException failure = BarelogException.from(thrown);
    boolean isMisuse =
        failure.getCause() instanceof IllegalArgumentException
            || failure.getCause() instanceof IllegalStateException;
    return of(
        new Failure(
            isMisuse ? ErrorKind.INVALID : failure.kind(),
            !isMisuse && failure.isUnknown(),
            failure.getMessage(),
            failure.nextOffset(),
            failure.firstOffset(),
            failure.position(),
            failure.lostUntil()));
  }

  static JsonElement of(Object value) {
    if (value == null) {
      return JsonNull.INSTANCE;
    } else if (value instanceof Boolean flag) {
      return new JsonPrimitive(flag);
    } else if (value instanceof Optional<?> optional) {
      return of(optional.orElse(null));
    } else if (value instanceof OptionalLong number) {
      return of(number.isPresent() ? number.getAsLong() : null);
    } else if (value instanceof Enum<?> constant) {
      return of(constant.name().toLowerCase(Locale.ROOT));
    } else if (value instanceof byte[] bytes) {
      return of(Base64.getEncoder().encodeToString(bytes));
    } else if (value instanceof Instant time) {
      return of(time.getEpochSecond() * 1_000_000 + time.getNano() / 1000);
    } else if (value instanceof Policy policy) {
      return of(
          new Limits(
              policy.maxAge().map(Duration::toMillis), policy.maxBytes(), policy.compression()));
    } else if (value instanceof List<?> items) {
      JsonArray array = new JsonArray();
      items.forEach(item -> array.add(of(item)));
      return array;
    } else if (value instanceof Map<?, ?> entries) {
      JsonObject object = new JsonObject();
      entries.forEach((key, entry) -> object.add(key.toString(), of(entry)));
      return object;
    }
    return value instanceof Record fields ? ofFields(fields) : new JsonPrimitive(value.toString());
  }

  private static JsonElement ofFields(Record fields) {
    JsonObject object = new JsonObject();
    for (RecordComponent field : fields.getClass().getRecordComponents()) {
      String name = field.getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
      try {
        object.add(name, of(field.getAccessor().invoke(fields)));
      } catch (ReflectiveOperationException e) {
        throw new AssertionError(e);
      }
    }
    return object;
  }
}
