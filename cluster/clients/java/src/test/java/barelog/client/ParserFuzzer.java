package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import com.google.gson.Strictness;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;

/** The target of {@code check fuzz}. Each parser must refuse the bytes or agree with them. */
public final class ParserFuzzer {
  static final List<byte[]> SEEDS =
      List.of(
          ByteBuffer.allocate(30).putLong(1).putLong(9).putLong(5).putInt(2).array(),
          json(
              "{'offset':7,'max_age_ms':1,'compression':'lz4','partitions':[{'name':'a','id':'b'}]}"),
          json("{'members':[{'node':1,'address':'a'}],'settled':true}"),
          json(
              "{'node':1,'backend':'a','format_version':1,'partitions':[{'name':'a','first_offset':0,'next_offset':1}]}"),
          json(
              "{'partitions':1,'can_stop_one':true,'settled':true,'nodes':[],'unavailable':['a'],'under_replicated':[],'moves':[{'name':'a','from':[1],'to':[2],'percent':3}],'planned_moves':0,'warnings':[]}"),
          json("{'outcome':'not_stored','code':'wrong_offset','next_offset':7}"),
          "https://a:1/, [::1]:2".getBytes(UTF_8));

  private static final Gson STRICT = new GsonBuilder().setStrictness(Strictness.STRICT).create();
  private static final List<Function<Json, ?>> READERS =
      List.of(
          Listing::read, Members::read, Overview::read, Policy::read, Status::read, Json::numbers);

  private ParserFuzzer() {}

  /** Writes the seeds into a directory. */
  public static void main(String[] arguments) throws IOException {
    for (int i = 0; i < SEEDS.size(); i++) {
      Files.write(Path.of(arguments[0], "seed-" + i), SEEDS.get(i));
    }
  }

  /** Jazzer finds this by its name. */
  public static void fuzzerTestOneInput(byte[] data) {
    checkRange(data);
    checkJson(data);
    checkRoster(new String(data, UTF_8));
  }

  /** Returns whether the body is accepted. If so, its records must encode to the same bytes. */
  static boolean checkRange(byte[] body) {
    RecordRange range = attempt(() -> Records.decodeRange(ByteBuffer.wrap(body))).orElse(null);
    if (range == null) {
      return false;
    }
    String shown = HexFormat.of().formatHex(body);
    long offset = range.nextOffset() - range.records().size();
    assertTrue(offset >= 0 && range.endOffset() >= 0, shown);
    ByteBuffer again =
        ByteBuffer.allocate(body.length).putLong(range.nextOffset()).putLong(range.endOffset());
    for (StoredRecord each : range.records()) {
      assertEquals(offset++, each.offset(), shown);
      assertTrue(each.time().getEpochSecond() >= 0, shown);
      again.putLong(each.time().getEpochSecond() * 1_000_000 + each.time().getNano() / 1000);
      again.putInt(each.data().length).put(each.data());
    }
    assertEquals(body.length, again.position(), shown);
    assertArrayEquals(body, again.array(), shown);
    return true;
  }

  private static void checkJson(byte[] body) {
    Verdict verdict = Verdict.of(new Reply.Answer(409, ByteBuffer.wrap(body)));
    Json json = attempt(() -> Json.parse(ByteBuffer.wrap(body))).orElse(null);
    if (json == null) {
      assertTrue(verdict.doubtful() && verdict.failure().kind() == ErrorKind.PROTOCOL);
      return;
    }
    JsonObject plain = STRICT.fromJson(new String(body, UTF_8), JsonObject.class);
    // Only a body that says so may clear a write of doubt.
    assertTrue(
        verdict.doubtful()
            || plain.get("outcome").getAsString().equals("not_stored")
            || plain.get("code").getAsString().equals("session_gone"));
    READERS.forEach(reader -> attempt(() -> reader.apply(json)));
    attempt(() -> Long.toUnsignedString(json.get("offset").number()))
        .ifPresent(offset -> assertEquals(plain.get("offset").toString(), offset));
  }

  /** A roster's addresses have the parser that a server's hint has too. */
  private static void checkRoster(String text) {
    Roster roster;
    try {
      roster = Roster.parse(text);
    } catch (IllegalArgumentException e) {
      assertTrue(e.getMessage().startsWith("the roster "), e::toString);
      return;
    }
    for (Address address : roster.addresses()) {
      assertEquals(Optional.of(address), Address.parse(address.toString()));
    }
  }

  private static <T> Optional<T> attempt(Supplier<T> parse) {
    try {
      return Optional.of(parse.get());
    } catch (Malformed e) {
      return Optional.empty();
    }
  }

  private static byte[] json(String singleQuoted) {
    return singleQuoted.replace('\'', '"').getBytes(UTF_8);
  }
}
