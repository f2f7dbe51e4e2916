package barelog.conformance;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Base64;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** The arguments of one call. */
record Line(JsonObject fields) {
  static byte[] bytes(JsonElement base64) {
    return Base64.getDecoder().decode(base64.getAsString());
  }

  Optional<String> optionalText(String name) {
    return Optional.ofNullable(fields.get(name))
        .filter(value -> !value.isJsonNull())
        .map(JsonElement::getAsString);
  }

  String text(String name) {
    return optionalText(name).orElseThrow();
  }

  Optional<Long> optionalNumber(String name) {
    return optionalText(name).map(Long::valueOf);
  }

  long number(String name) {
    return optionalNumber(name).orElseThrow();
  }

  boolean flag(String name) {
    return optionalText(name).map(Boolean::valueOf).orElse(false);
  }

  Optional<Duration> millis(String name) {
    return optionalNumber(name).map(Duration::ofMillis);
  }

  Optional<Instant> time(String name) {
    return optionalNumber(name).map(micros -> Instant.EPOCH.plus(micros, ChronoUnit.MICROS));
  }

  byte[] bytes(String name) {
    return bytes(fields.get(name));
  }

  <T> List<T> records(Function<JsonElement, T> read) {
    return fields.getAsJsonArray("records").asList().stream().map(read).toList();
  }
}
