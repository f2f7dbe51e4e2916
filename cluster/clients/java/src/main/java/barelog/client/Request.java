package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import io.netty.handler.codec.http2.DefaultHttp2Headers;
import io.netty.handler.codec.http2.Http2Headers;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;

/** A request before it is known which node gets it, and how to read its success. */
final class Request<T> {
  static final String NUMBER_HEADER = "barelog-request";

  /** For an answer that must be JSON, and tells nothing more. */
  static final Function<ByteBuffer, Void> DONE = json(answer -> null);

  static final Function<ByteBuffer, Long> OFFSET = json(answer -> answer.get("offset").number());

  /** What a second copy may do, when nobody knows what became of the first. */
  enum Replay {
    /** No harm, and the user need not learn of it: a read, or the end of a session. */
    HARMLESS,
    /** The same, but "busy" goes back to the caller, who may find an idle session by then. */
    OPENS_SESSION,
    /** It takes effect at most once, because of its session or its condition. */
    GUARDED,
    /** It might undo a later write. */
    NEVER
  }

  private final String method;
  private final Replay replay;
  private final Function<ByteBuffer, T> reader;
  private final Map<String, String> headers = new LinkedHashMap<>();
  private String path;
  private ByteBuffer body = ByteBuffer.allocate(0);

  /** When a long poll is over, or null. A retry waits only for what is left. */
  private Long pollEnd;

  Request(String method, String path, Replay replay, Function<ByteBuffer, T> reader) {
    this.method = method;
    this.path = path;
    this.replay = replay;
    this.reader = reader;
  }

  static <T> Request<T> read(String path, Function<ByteBuffer, T> reader) {
    return new Request<>("GET", path, Replay.HARMLESS, reader);
  }

  /** A write that is never sent again once it is in doubt. */
  static <T> Request<T> write(String method, String path, Function<ByteBuffer, T> reader) {
    return new Request<>(method, path, Replay.NEVER, reader);
  }

  static <T> Function<ByteBuffer, T> json(Function<Json, T> reader) {
    return reader.compose(Json::parse);
  }

  /** A null value adds nothing. */
  Request<T> query(String name, Object value) {
    if (value != null) {
      path += (path.contains("?") ? "&" : "?") + name + "=" + Names.encode(value.toString());
    }
    return this;
  }

  Request<T> header(String name, String value) {
    headers.put(name, value);
    return this;
  }

  Request<T> body(String mediaType, ByteBuffer bytes) {
    body = bytes;
    return header("content-type", mediaType);
  }

  Request<T> body(JsonObject object) {
    return body("application/json", ByteBuffer.wrap(object.toString().getBytes(UTF_8)));
  }

  Request<T> field(String name, long number) {
    return field(name, new JsonPrimitive(number));
  }

  Request<T> field(String name, String text) {
    return field(name, new JsonPrimitive(text));
  }

  private Request<T> field(String name, JsonPrimitive value) {
    JsonObject object = new JsonObject();
    object.add(name, value);
    return body(object);
  }

  Request<T> inSession(String session, long number) {
    return header("barelog-session", session).header(NUMBER_HEADER, Long.toString(number));
  }

  Request<T> poll(Duration wait) {
    pollEnd = wait.isZero() ? null : System.nanoTime() + wait.toNanos();
    return this;
  }

  Replay replay() {
    return replay;
  }

  boolean isWrite() {
    return replay == Replay.GUARDED || replay == Replay.NEVER;
  }

  /** How long the node may still hold the request before it answers. */
  long waitNanos() {
    return pollEnd == null ? 0 : Math.max(0, pollEnd - System.nanoTime());
  }

  ByteBuffer body() {
    return body.duplicate();
  }

  Http2Headers head(String scheme, Address address) {
    String target = path;
    if (pollEnd != null) {
      target += (path.contains("?") ? "&" : "?") + "wait_ms=" + (waitNanos() + 999_999) / 1_000_000;
    }
    Http2Headers head = new DefaultHttp2Headers(false);
    head.method(method).scheme(scheme).authority(address.toString()).path(target);
    headers.forEach(head::add);
    if (body.hasRemaining()) {
      head.addInt("content-length", body.remaining());
    }
    return head;
  }

  /** If a success cannot be read, a write has most likely happened. */
  T readSuccess(ByteBuffer answer) {
    try {
      return reader.apply(answer);
    } catch (Malformed e) {
      String message =
          "the answer is not barelog's, since " + e.getMessage() + "; check the roster";
      throw new BarelogException(ErrorKind.PROTOCOL, message, isWrite(), null, null);
    }
  }
}
