package barelog.client;

import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/** The nodes that the user named. */
record Roster(boolean usesTls, List<Address> addresses) {
  static Roster parse(String roster) {
    String text = roster.strip().toLowerCase(Locale.ROOT);
    boolean usesTls = text.startsWith("https://");
    String scheme = usesTls ? "https://" : "http://";
    if (!text.startsWith(scheme)) {
      throw invalid("begins with neither http:// nor https://");
    }
    // Checked first, so that no message repeats a password.
    if (text.contains("@")) {
      throw invalid("takes no user or password");
    }
    Set<Address> addresses = new LinkedHashSet<>();
    for (String entry : text.split(",", -1)) {
      String node = entry.strip().replaceFirst("^" + scheme, "").replaceFirst("/$", "");
      if (node.contains("://")) {
        throw invalid("mixes schemes");
      }
      addresses.add(
          Address.parse(node)
              .orElseThrow(() -> invalid("has \"" + node + "\", which is not HOST:PORT")));
    }
    return new Roster(usesTls, List.copyOf(addresses));
  }

  private static IllegalArgumentException invalid(String why) {
    return new IllegalArgumentException(
        "the roster " + why + "; write it like http://HOST:PORT,HOST:PORT or https://HOST:PORT");
  }
}
