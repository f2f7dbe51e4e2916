package barelog.client;

import io.netty.util.NetUtil;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** {@code HOST:PORT} in one spelling, so that two can be compared. The host has no brackets. */
record Address(String host, int port) {
  private static final Pattern FORM =
      Pattern.compile("(?:([a-z0-9._-]+)|\\[([0-9a-f.]*:[0-9a-f:.]*)]):([0-9]{1,5})");

  static Optional<Address> parse(String text) {
    Matcher parts = FORM.matcher(text.toLowerCase(Locale.ROOT));
    if (!parts.matches()) {
      return Optional.empty();
    }
    String host = parts.group(1) != null ? parts.group(1) : canonical(parts.group(2));
    int port = Integer.parseInt(parts.group(3));
    return host == null || port == 0 || port > 65_535
        ? Optional.empty()
        : Optional.of(new Address(host, port));
  }

  private static String canonical(String ipv6) {
    byte[] bytes = NetUtil.createByteArrayFromIpAddressString(ipv6);
    return bytes == null ? null : NetUtil.bytesToIpAddress(bytes);
  }

  @Override
  public String toString() {
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + port;
  }
}
