package barelog.client;

import com.google.gson.JsonObject;
import java.time.Duration;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;

/** A partition's limits and compression. It is immutable. */
public final class Policy {
  private static final Duration LONGEST = Duration.ofMillis(Long.MAX_VALUE);

  private final Long maxAgeMillis;
  private final Long maxBytes;
  private final Compression compression;

  private Policy(Long maxAgeMillis, Long maxBytes, Compression compression) {
    this.maxAgeMillis = maxAgeMillis;
    this.maxBytes = maxBytes;
    this.compression = compression;
  }

  /** Returns the policy of a new partition, which keeps every record as it is. */
  public static Policy keepAll() {
    return new Policy(null, null, Compression.NONE);
  }

  /** Returns a policy that drops older records, to the millisecond. */
  public Policy withMaxAge(Duration age) {
    Arguments.require(!age.isNegative(), "an age must not be negative");
    return new Policy(Arguments.min(age, LONGEST).toMillis(), maxBytes, compression);
  }

  /** Returns a policy that drops the oldest records while the others have so many bytes. */
  public Policy withMaxBytes(long bytes) {
    return new Policy(maxAgeMillis, Arguments.notNegative("a number of bytes", bytes), compression);
  }

  /** Returns a policy that compresses the records that are stored from then on. */
  public Policy withCompression(Compression method) {
    return new Policy(maxAgeMillis, maxBytes, Objects.requireNonNull(method, "method"));
  }

  /** Returns the limit on a record's age, if there is one. */
  public Optional<Duration> maxAge() {
    return Optional.ofNullable(maxAgeMillis).map(Duration::ofMillis);
  }

  /** Returns the limit on the partition's bytes, if there is one. */
  public OptionalLong maxBytes() {
    return maxBytes == null ? OptionalLong.empty() : OptionalLong.of(maxBytes);
  }

  /** Returns how new records are stored. */
  public Compression compression() {
    return compression;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Policy that
        && Objects.equals(maxAgeMillis, that.maxAgeMillis)
        && Objects.equals(maxBytes, that.maxBytes)
        && compression == that.compression;
  }

  @Override
  public int hashCode() {
    return Objects.hash(maxAgeMillis, maxBytes, compression);
  }

  @Override
  public String toString() {
    return "Policy" + toJson();
  }

  static Policy read(Json json) {
    return new Policy(
        json.get("max_age_ms").optional(age -> age.atMost(Long.MAX_VALUE)).orElse(null),
        json.get("max_bytes").optional(bytes -> bytes.atMost(Long.MAX_VALUE)).orElse(null),
        switch (json.get("compression").optional(Json::text).orElse("none")) {
          case "none" -> Compression.NONE;
          case "lz4" -> Compression.LZ4;
          case "zstd" -> Compression.ZSTD;
          default -> Compression.OTHER;
        });
  }

  JsonObject toJson() {
    JsonObject json = new JsonObject();
    json.addProperty("max_age_ms", maxAgeMillis);
    json.addProperty("max_bytes", maxBytes);
    json.addProperty("compression", compression.name().toLowerCase(Locale.ROOT));
    return json;
  }
}
