package barelog.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import org.junit.jupiter.api.Test;

class RosterTest {
  @Test
  void eachNodeIsKeptOnceInOneSpelling() {
    assertEquals(
        new Roster(true, List.of(new Address("db1", 7400), new Address("::1", 1))),
        Roster.parse(" HTTPS://DB1:7400/, https://[0:0::1]:1,db1:7400"));
    assertEquals("[::1]:1", new Address("::1", 1).toString());
  }

  @Test
  void anythingButHostsAndPortsIsRefused() {
    for (String roster :
        List.of(
            "a:1",
            "http://a",
            "http://a:0",
            "http://a:65536",
            "http://a:1,",
            "http://[:::]:1",
            "http://a:1,https://b:1")) {
      assertThrows(IllegalArgumentException.class, () -> Roster.parse(roster), roster);
    }
  }

  @Test
  void noMessageRepeatsAPassword() {
    Exception refused =
        assertThrows(IllegalArgumentException.class, () -> Roster.parse("http://u:sec,ret@a:1"));
    assertFalse(refused.getMessage().contains("sec"));
  }
}
