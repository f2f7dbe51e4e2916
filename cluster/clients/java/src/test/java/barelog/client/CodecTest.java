package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class CodecTest {
  private static ByteBuffer range(long next, int length) {
    return ByteBuffer.allocate(29)
        .putLong(next)
        .putLong(next)
        .putLong(1_000_001)
        .putInt(length)
        .put((byte) 7)
        .flip();
  }

  private static Json json(String text) {
    return Json.parse(ByteBuffer.wrap(text.getBytes(UTF_8)));
  }

  @Test
  void aRangeCountsItsOffsetsBackFromTheNext() {
    assertEquals(
        List.of(
            new StoredRecord(Long.MAX_VALUE - 1, Instant.ofEpochSecond(1, 1000), new byte[] {7})),
        Records.decodeRange(range(Long.MAX_VALUE, 1)).records());
  }

  @Test
  void aBrokenRangeIsMalformed() {
    for (ByteBuffer broken :
        List.of(range(1, 2), range(1, -1), range(1, 0), range(0, 1), range(1, 1).limit(15))) {
      assertThrows(Malformed.class, () -> Records.decodeRange(broken));
    }
  }

  @Test
  void aMutatedRangeIsMalformedOrAddsUp() {
    int rounds = 20_000;
    int accepted = 0;
    Random random = new Random(1);
    for (int round = 0; round < rounds; round++) {
      byte[] body = range(1, 1).array();
      for (int change = 0; change < 3; change++) {
        body[random.nextInt(body.length)] = (byte) (random.nextInt(256) >> random.nextInt(8));
      }
      int length = Math.min(body.length, random.nextInt(2 * body.length));
      if (ParserFuzzer.checkRange(Arrays.copyOf(body, length))) {
        accepted++;
      }
    }
    assertTrue(accepted > 0 && accepted < rounds);
  }

  @Test
  void theSeedsOfTheFuzzerPass() {
    ParserFuzzer.SEEDS.forEach(ParserFuzzer::fuzzerTestOneInput);
  }

  @Test
  void namesAreEncodedByteByByte() {
    assertEquals("a-_9%2E%2F%C3%A9%00", Names.segment("partition", "a-_9./é\0"));
    assertThrows(IllegalArgumentException.class, () -> Names.segment("partition", "\uD83D"));
  }

  @Test
  void aFetchBeginsAtNoRecordThatIsOlderThanItsTime() {
    Request<?> request = Fetch.since(Instant.ofEpochSecond(1, 1)).request(PartitionPath.of("p"));
    assertEquals(
        "/v1/partitions/p/records?since=1000001",
        request.head("http", new Address("a", 1)).path().toString());
  }

  @Test
  void numbersAreWholeAndUnsigned() {
    assertEquals(-1, json("{\"n\": 18446744073709551615}").get("n").number());
    for (String wrong : List.of("", "[]", "{}", "{n: 1}", "{\"n\": 1.5}", "{\"n\": \"1\"}")) {
      assertThrows(Malformed.class, () -> json(wrong).get("n").number(), wrong);
    }
  }

  @Test
  void onlySpaceMayFollowTheObject() {
    assertEquals(1, json("{\"n\": 1} \r\n").get("n").number());
    for (String wrong : List.of("{}x", "{}]", "{}}", "{},", "{} {}", "{}//")) {
      assertThrows(Malformed.class, () -> json(wrong), wrong);
    }
  }

  @Test
  void aLaterCompressionIsOther() {
    assertEquals(Compression.OTHER, Policy.read(json("{\"compression\": \"x\"}")).compression());
  }
}
