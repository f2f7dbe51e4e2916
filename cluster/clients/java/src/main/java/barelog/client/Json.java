package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonNull;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import java.io.IOException;
import java.io.StringReader;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Function;

/** A value in a server's answer. What is missing or of another type is a {@link Malformed}. */
final class Json {
  private final String name;
  private final JsonElement value;

  private Json(String name, JsonElement value) {
    this.name = name;
    this.value = value == null ? JsonNull.INSTANCE : value;
  }

  /** Every answer is an object. */
  static Json parse(ByteBuffer body) {
    JsonReader reader = new JsonReader(new StringReader(UTF_8.decode(body).toString()));
    reader.setStrictness(Strictness.STRICT);
    try {
      Json parsed = new Json("the body", JsonParser.parseReader(reader));
      parsed.expect(parsed.value.isJsonObject(), "an object");
      // Gson stops at the end of the first value.
      parsed.expect(reader.peek() == JsonToken.END_DOCUMENT, "one object");
      return parsed;
    } catch (JsonParseException | IOException e) {
      throw new Malformed("the body is not JSON");
    }
  }

  Json get(String field) {
    expect(value.isJsonObject(), "an object");
    return new Json(field, value.getAsJsonObject().get(field));
  }

  String text() {
    expect(value.isJsonPrimitive() && value.getAsJsonPrimitive().isString(), "a string");
    return value.getAsString();
  }

  boolean flag() {
    expect(value.isJsonPrimitive() && value.getAsJsonPrimitive().isBoolean(), "true or false");
    return value.getAsBoolean();
  }

  /** All 64 bits of an unsigned number. */
  long number() {
    expect(value.isJsonPrimitive() && value.getAsJsonPrimitive().isNumber(), "a number");
    try {
      return Long.parseUnsignedLong(value.getAsString());
    } catch (NumberFormatException e) {
      throw new Malformed(name + " is not a whole number of 64 bits");
    }
  }

  /** A limit or a count, cut to the largest that is asked for. */
  long atMost(long largest) {
    long number = number();
    return Long.compareUnsigned(number, largest) < 0 ? number : largest;
  }

  int count() {
    return (int) atMost(Integer.MAX_VALUE);
  }

  OptionalLong optionalNumber() {
    return value.isJsonNull() ? OptionalLong.empty() : OptionalLong.of(number());
  }

  <T> Optional<T> optional(Function<Json, T> read) {
    return value.isJsonNull() ? Optional.empty() : Optional.of(read.apply(this));
  }

  <T> List<T> list(Function<Json, T> read) {
    expect(value.isJsonArray(), "an array");
    return value.getAsJsonArray().asList().stream()
        .map(item -> read.apply(new Json(name, item)))
        .toList();
  }

  Map<String, Long> numbers() {
    expect(value.isJsonObject(), "an object");
    Map<String, Long> numbers = new LinkedHashMap<>();
    value.getAsJsonObject().keySet().forEach(key -> numbers.put(key, get(key).number()));
    return Collections.unmodifiableMap(numbers);
  }

  private void expect(boolean holds, String type) {
    if (!holds) {
      throw new Malformed(name + " is not " + type);
    }
  }
}
