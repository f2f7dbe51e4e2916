package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HexFormat;

/** Names as they appear in paths and queries. */
final class Names {
  private static final int MAX_BYTES = 255;
  private static final HexFormat HEX = HexFormat.of().withUpperCase();

  private Names() {}

  /** One segment of a path. {@code whose} is for the message. */
  static String segment(String whose, String name) {
    int length = name.getBytes(UTF_8).length;
    if (length == 0 || length > MAX_BYTES) {
      throw new IllegalArgumentException(
          "a " + whose + "'s name has 1 to " + MAX_BYTES + " bytes, and this one has " + length);
    }
    return encode(name);
  }

  /** Dots are encoded too, since "." and ".." mean something in a path. */
  static String encode(String text) {
    // The encoder would put "?" in its place, and so give two names one partition.
    Arguments.require(
        text.codePoints().noneMatch(point -> Character.getType(point) == Character.SURROGATE),
        "a name must be valid Unicode, and this one has half of a surrogate pair");
    StringBuilder encoded = new StringBuilder();
    for (byte unit : text.getBytes(UTF_8)) {
      if (unit > 0 && (Character.isLetterOrDigit(unit) || unit == '-' || unit == '_')) {
        encoded.append((char) unit);
      } else {
        HEX.toHexDigits(encoded.append('%'), unit);
      }
    }
    return encoded.toString();
  }
}
