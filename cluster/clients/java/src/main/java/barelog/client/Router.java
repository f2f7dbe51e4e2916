package barelog.client;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;

/** Takes the calls of one partition, or of the cluster, to the node that can serve them. */
final class Router {
  private final List<Node> nodes;

  /** The way that worked last, or null. */
  private Route last;

  Router(List<Node> nodes) {
    this.nodes = nodes;
  }

  /** Makes passes over the roster until the call ends. */
  <T> CompletableFuture<T> send(Request<T> request, Scope scope) {
    Passes<T> passes = new Passes<>(request, scope);
    passes.begin();
    return passes.result;
  }

  /** The way that worked last, while it is good. */
  Optional<Route> knownRoute() {
    return Optional.ofNullable(last).filter(route -> !route.hasExpired());
  }

  /** Makes one attempt. If that fails, the scope knows whether it is doubtful. */
  static <T> CompletableFuture<T> sendOnce(Route route, Request<T> request, Scope scope) {
    return route
        .node()
        .attempt(request, route.forwards(), 0, scope)
        .thenApply(
            reply -> {
              if (reply instanceof Reply.Answer answer && answer.status() == 200) {
                return request.readSuccess(answer.body());
              }
              throw judge(reply, request, scope).failure();
            });
  }

  private static Verdict judge(Reply reply, Request<?> request, Scope scope) {
    Verdict verdict = Verdict.of(reply);
    if (request.isWrite()) {
      scope.writeFailed(verdict.doubtful());
    }
    return verdict;
  }

  /** The attempts of one request. */
  private final class Passes<T> {
    private final Request<T> request;
    private final Scope scope;
    private final CompletableFuture<T> result = new CompletableFuture<>();
    private final List<Route> untried = new ArrayList<>();
    private final Map<Node, BarelogException> failures = new LinkedHashMap<>();
    private Node forwarder;
    private int timeouts;

    Passes(Request<T> request, Scope scope) {
      this.request = request;
      this.scope = scope;
    }

    void begin() {
      Route first = last != null && last.hasExpired() ? Route.to(last.node()) : last;
      if (forwarder != null) {
        first = Route.through(forwarder);
        forwarder = null;
      }
      for (Node node : nodes) {
        if (first != null && node == first.node()) {
          untried.add(0, first);
        } else {
          untried.add(Route.to(node));
        }
      }
      untried.sort(Comparator.comparing(route -> route.node().isSilent()));
      attempt();
    }

    private void attempt() {
      Route route = untried.remove(0);
      route
          .node()
          .attempt(request, route.forwards(), timeouts, scope)
          .thenAccept(reply -> take(route, reply))
          .exceptionally(this::abort);
    }

    private void take(Route route, Reply reply) {
      if (reply instanceof Reply.Answer answer && answer.status() == 200) {
        last = route;
        result.complete(request.readSuccess(answer.body()));
        return;
      }
      if (reply instanceof Reply.Silence silence && silence.cause() == Reply.Cause.TIMED_OUT) {
        timeouts++;
      }
      Verdict verdict = judge(reply, request, scope);
      if (verdict.retryable()
          && !(verdict.doubtful() && request.replay() == Request.Replay.NEVER)) {
        failures.put(route.node(), verdict.failure());
        verdict.primary().ifPresent(address -> follow(address, route.node()));
        goOn();
        return;
      }
      if (verdict.isFromThePrimary()) {
        last = route;
      }
      if (verdict.failure().kind() == ErrorKind.WRONG_OFFSET && !verdict.doubtful()) {
        // A session repeats its first answer, so no earlier attempt was stored either.
        scope.clearDoubt();
      }
      fail(verdict.failure());
    }

    private void follow(String primary, Node informant) {
      Address address = Address.parse(primary).orElse(null);
      if (nodes.stream().anyMatch(node -> node.address().equals(address))) {
        untried.sort(Comparator.comparing(route -> !route.node().address().equals(address)));
      } else {
        // The token goes only to hosts that the user named.
        forwarder = informant;
      }
    }

    private void goOn() {
      if (!scope.mayRetry() || (untried.isEmpty() && isHopeless())) {
        giveUp();
      } else if (!untried.isEmpty()) {
        attempt();
      } else {
        scope
            .backOff()
            .thenAccept(
                hasTime -> {
                  if (hasTime) {
                    begin();
                  } else {
                    giveUp();
                  }
                })
            .exceptionally(this::abort);
      }
    }

    private boolean isHopeless() {
      ErrorKind cause = cause();
      return cause == ErrorKind.TLS
          || (cause == ErrorKind.BUSY && request.replay() == Request.Replay.OPENS_SESSION);
    }

    private ErrorKind cause() {
      List<ErrorKind> kinds = failures.values().stream().map(BarelogException::kind).toList();
      if (kinds.stream().allMatch(kind -> kind == ErrorKind.TLS)) {
        return ErrorKind.TLS;
      }
      if (kinds.stream().allMatch(kind -> kind == ErrorKind.TLS || kind == ErrorKind.UNREACHABLE)) {
        return ErrorKind.UNREACHABLE;
      }
      return kinds.contains(ErrorKind.BUSY) ? ErrorKind.BUSY : ErrorKind.UNAVAILABLE;
    }

    private void giveUp() {
      ErrorKind cause = cause();
      String summary =
          switch (cause) {
            case TLS -> "TLS failed";
            case UNREACHABLE -> "no node can be reached; check the roster, and that the nodes run";
            case BUSY -> "the cluster is too busy; try again later";
            default -> "no primary answered in time; check the cluster, or raise the deadline";
          };
      String reasons =
          failures.entrySet().stream()
              .map(node -> " [" + node.getKey().address() + ": " + node.getValue().reason() + "]")
              .collect(Collectors.joining());
      fail(new BarelogException(cause, summary + reasons));
    }

    private void fail(BarelogException failure) {
      abort(failure.unknownIf(request.isWrite() && scope.isInDoubt()));
    }

    private Void abort(Throwable thrown) {
      result.completeExceptionally(thrown);
      return null;
    }
  }
}
