package barelog.client;

import java.time.Duration;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** What a client has learnt of each partition, which all handles of one name share. */
final class Directory {
  private static final int REMEMBERED = 16_384;

  /** The way to a partition's primary, and its sessions. */
  record Entry(Router router, SessionPool sessions) {}

  private final List<Node> nodes;

  /** The one that was used longest ago comes first. */
  private final Map<String, Entry> entries = new LinkedHashMap<>(16, 0.75f, true);

  Directory(List<Node> nodes) {
    this.nodes = nodes;
  }

  Entry find(PartitionPath path) {
    Entry entry = entries.get(path.base());
    if (entry == null) {
      makeRoom();
      Router router = new Router(nodes);
      entry = new Entry(router, new SessionPool(router));
      entries.put(path.base(), entry);
    }
    return entry;
  }

  CompletableFuture<Void> endIdleSessions(Loop loop, Duration deadline) {
    return CompletableFuture.allOf(
        entries.values().stream()
            .flatMap(entry -> entry.sessions().endIdleSessions(loop, deadline).stream())
            .toArray(CompletableFuture<?>[]::new));
  }

  private void makeRoom() {
    Iterator<Entry> oldest = entries.values().iterator();
    while (entries.size() >= REMEMBERED && oldest.hasNext()) {
      if (oldest.next().sessions().isIdle()) {
        oldest.remove();
      }
    }
  }
}
