package barelog.client;

import io.netty.buffer.ByteBuf;
import io.netty.handler.codec.http2.Http2Headers;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;

/** One attempt: a request that is sent at most once, its timer, and its answer as that arrives. */
final class Exchange {
  /** Far above the largest record, and the status of a million partitions. */
  private static final int MAX_ANSWER = 512 << 20;

  /** A length that a node only claims gets no more memory than this. */
  private static final int MAX_RESERVED = 16 << 20;

  private final Http2Headers head;
  private final ByteBuffer body;
  private final boolean isWrite;
  private final long patience;
  private final Scope scope;
  private final CompletableFuture<Reply> reply = new CompletableFuture<>();

  private Loop.Timer timer;
  private long due;
  private boolean sent;
  private boolean over;
  private int status;
  private byte[] answer = {};
  private int length;

  /** The node may be silent for {@code patience} nanoseconds. */
  Exchange(Http2Headers head, ByteBuffer body, boolean isWrite, long patience, Scope scope) {
    this.head = head;
    this.body = body;
    this.isWrite = isWrite;
    this.patience = patience;
    this.scope = scope;
    timer = scope.loop().schedule(scope.nanosLeft(), this::checkTime);
    scope.await(reply).whenComplete((ended, cancelled) -> stop());
  }

  Http2Headers head() {
    return head;
  }

  ByteBuffer body() {
    return body;
  }

  /** It fails only if the call is cancelled. */
  CompletableFuture<Reply> reply() {
    return reply;
  }

  /** Returns whether the request is still to be sent. If so, it counts as sent from now on. */
  boolean depart(long allowance) {
    if (over || scope.nanosLeft() <= 0 || !scope.depart(isWrite)) {
      return false;
    }
    sent = true;
    due = System.nanoTime() + patience + allowance;
    timer.cancel();
    timer =
        scope.loop().schedule(Math.min(patience + allowance, scope.nanosLeft()), this::checkTime);
    return true;
  }

  void receive(Http2Headers headers) {
    due = System.nanoTime() + patience;
    if (headers.status() != null) {
      status = headers.getInt(Http2Headers.PseudoHeaderName.STATUS.value(), 0);
      answer = new byte[Math.max(0, Math.min(headers.getInt("content-length", 0), MAX_RESERVED))];
      length = 0;
    }
  }

  void receive(ByteBuf data) {
    due = System.nanoTime() + patience;
    int needed = length + data.readableBytes();
    if (needed > MAX_ANSWER) {
      fail(Reply.Cause.LOST, "the answer is over " + (MAX_ANSWER >> 20) + " MiB");
      return;
    }
    if (needed > answer.length) {
      answer = Arrays.copyOf(answer, Math.max(needed, Math.min(2 * length, MAX_ANSWER)));
    }
    data.getBytes(data.readerIndex(), answer, length, data.readableBytes());
    length = needed;
  }

  void answered() {
    end(new Reply.Answer(status, ByteBuffer.wrap(answer, 0, length)));
  }

  void fail(Reply.Cause cause, String why) {
    end(new Reply.Silence(cause, why));
  }

  private void checkTime() {
    long left = Math.min(due - System.nanoTime(), scope.nanosLeft());
    if (!sent) {
      fail(Reply.Cause.UNSENT, "the deadline came before a connection had room for the request");
    } else if (left <= 0) {
      fail(Reply.Cause.TIMED_OUT, "the attempt timed out");
    } else {
      timer = scope.loop().schedule(left, this::checkTime);
    }
  }

  /** The call goes on in a task of its own, and never from inside Netty's codec. */
  private void end(Reply outcome) {
    if (!over) {
      stop();
      scope.loop().execute(() -> reply.complete(outcome));
    }
  }

  private void stop() {
    over = true;
    timer.cancel();
  }
}
