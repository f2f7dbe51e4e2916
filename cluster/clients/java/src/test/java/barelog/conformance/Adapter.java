package barelog.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** The adapter of the conformance suite. {@code cluster/clients/README.md} lists its calls. */
public final class Adapter {
  private final Calls calls = new Calls();
  private final Map<Long, CompletableFuture<?>> running = new ConcurrentHashMap<>();

  private Adapter() {}

  /** Serves one call from each line of its input, until that ends. */
  public static void main(String[] arguments) {
    new BufferedReader(new InputStreamReader(System.in, UTF_8))
        .lines()
        .forEach(new Adapter()::serve);
    System.exit(0);
  }

  private void serve(String line) {
    Line call = new Line(JsonParser.parseString(line).getAsJsonObject());
    long id = call.number("id");
    CompletableFuture<?> outcome = start(call);
    running.put(id, outcome);
    outcome.whenComplete((value, thrown) -> answer(id, value, thrown));
  }

  private CompletableFuture<?> start(Line call) {
    if (call.text("op").equals("cancel")) {
      Optional.ofNullable(running.get(call.number("call"))).ifPresent(other -> other.cancel(true));
      return CompletableFuture.completedFuture(null);
    }
    try {
      return calls.start(call);
    } catch (RuntimeException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  private void answer(long id, Object value, Throwable thrown) {
    running.remove(id);
    JsonObject answer = new JsonObject();
    answer.addProperty("id", id);
    if (thrown == null) {
      answer.add("ok", Answers.of(value));
    } else {
      answer.add("error", Answers.failure(thrown));
    }
    System.out.writeBytes((answer + "\n").getBytes(UTF_8));
    System.out.flush();
  }
}
