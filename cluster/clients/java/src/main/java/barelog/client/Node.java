package barelog.client;

import io.netty.handler.codec.http2.Http2Headers;
import java.util.concurrent.CompletableFuture;

/** One node of the roster, and the one connect that its callers share. */
final class Node {
  private final Address address;
  private final Settings settings;
  private Dial dial;
  private boolean silent;

  Node(Address address, Settings settings) {
    this.address = address;
    this.settings = settings;
  }

  Address address() {
    return address;
  }

  /** Whether its latest attempt, by any call, got no answer. */
  boolean isSilent() {
    return silent;
  }

  /** Sends the request at most once, for a call that has had so many timeouts. */
  CompletableFuture<Reply> attempt(Request<?> request, boolean forward, int timeouts, Scope scope) {
    Http2Headers head = request.head(settings.scheme(), address);
    if (!forward) {
      head.add("barelog-forward", "no");
    }
    if (settings.authorization() != null) {
      head.add("authorization", settings.authorization());
    }
    Exchange exchange =
        new Exchange(head, request.body(), request.isWrite(), patience(request, timeouts), scope);
    if (!exchange.reply().isDone()) {
      if (dial == null || !dial.isUsable()) {
        dial = new Dial(scope.loop(), address, settings);
      }
      dial.submit(exchange);
    }
    return exchange.reply().thenApply(this::note);
  }

  private long patience(Request<?> request, int timeouts) {
    if (request.replay() == Request.Replay.NEVER) {
      // No other node can be asked, and pings find out one that has died.
      return Arguments.FOREVER.toNanos();
    }
    // It grows, so that a cluster that is only slow still gets work done.
    return (settings.attemptTimeout().toNanos() << Math.min(timeouts, 2)) + request.waitNanos();
  }

  private Reply note(Reply reply) {
    silent = reply instanceof Reply.Silence;
    return reply;
  }
}
