package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.util.AsciiString;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;

/**
 * A client of one cluster. Make one, and share it among your threads.
 *
 * <pre>{@code
 * try (BarelogClient client = BarelogClient.builder("http://db1:7401,db2:7401").build()) {
 *   long offset = client.partition("orders").append(record);
 * }
 * }</pre>
 */
public final class BarelogClient implements AutoCloseable {
  private final Loop loop = new Loop();
  private final CompletableFuture<Void> closed = new CompletableFuture<>();
  private final Duration deadline;
  private final Directory directory;
  private final Cluster cluster;

  private BarelogClient(List<Node> nodes, Duration deadline) {
    this.deadline = deadline;
    directory = new Directory(nodes);
    cluster = new Cluster(loop, new Router(nodes), new Router(nodes), deadline);
  }

  /**
   * Begins a client of a roster such as {@code http://db1:7401,db2:7401}, or the same with {@code
   * https://}. It connects when a call needs it, and only ever to these nodes.
   */
  public static Builder builder(String roster) {
    return new Builder(Roster.parse(roster));
  }

  /** Returns a handle on the partition of this name, which has 1 to 255 bytes. Nothing is sent. */
  public Partition partition(String name) {
    return new Partition(loop, directory, name, PartitionPath.of(name), deadline);
  }

  /** Returns a handle for looking at the cluster and changing it. Nothing is sent. */
  public Cluster cluster() {
    return cluster;
  }

  /**
   * Cancels the calls, producers and consumers that are still at work, ends the client's sessions
   * for at most 2 s, and closes its connections.
   */
  @Override
  public void close() {
    if (loop.close()) {
      loop.execute(
          () ->
              directory
                  .endIdleSessions(loop, deadline)
                  .whenComplete(
                      (ended, thrown) -> {
                        loop.stop();
                        closed.complete(null);
                      }));
    }
    closed.join();
  }

  /** The options of a client. */
  public static final class Builder {
    private final Roster roster;
    private AsciiString authorization;
    private String ca;
    private Duration deadline = Duration.ofSeconds(30);
    private Duration attemptTimeout = Duration.ofSeconds(2);
    private Duration connectTimeout = Duration.ofSeconds(1);

    private Builder(Roster roster) {
      this.roster = roster;
    }

    /** Sets the cluster's token. With {@code http://} it travels in clear text. */
    public Builder token(String token) {
      Arguments.require(
          !token.isEmpty()
              && token.strip().equals(token)
              && token.chars().noneMatch(Character::isISOControl),
          "a token is one line of text, with no spaces at its ends, and not empty");
      authorization = new AsciiString(("Bearer " + token).getBytes(UTF_8));
      return this;
    }

    /** Trusts these certificates, in PEM, in place of the JVM's roots. */
    public Builder ca(String pem) {
      Arguments.require(roster.usesTls(), "a CA is given, but http:// has no TLS; use https://");
      ca = Objects.requireNonNull(pem, "pem");
      return this;
    }

    /** Sets how long a call may take with all its retries, beyond a fetch's wait. Default: 30 s. */
    public Builder deadline(Duration time) {
      deadline = Arguments.timeout("a deadline", time);
      return this;
    }

    /**
     * Sets how long one node may take to answer. Large requests and long polls get more, and so
     * does a call that has timed out before. Default: 2 s.
     */
    public Builder attemptTimeout(Duration time) {
      attemptTimeout = Arguments.timeout("a timeout", time);
      return this;
    }

    /** Sets how long a connection and its first answer may take. Default: 1 s. */
    public Builder connectTimeout(Duration time) {
      connectTimeout = Arguments.timeout("a timeout", time);
      return this;
    }

    /** Makes the client. */
    public BarelogClient build() {
      Tls tls = roster.usesTls() ? new Tls(ca) : null;
      Settings settings = new Settings(tls, authorization, attemptTimeout, connectTimeout);
      return new BarelogClient(
          roster.addresses().stream().map(address -> new Node(address, settings)).toList(),
          deadline);
    }
  }
}
