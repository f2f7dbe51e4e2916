package barelog.client;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.http2.DefaultHttp2Connection;
import io.netty.handler.codec.http2.DefaultHttp2ConnectionDecoder;
import io.netty.handler.codec.http2.DefaultHttp2ConnectionEncoder;
import io.netty.handler.codec.http2.DefaultHttp2FrameReader;
import io.netty.handler.codec.http2.DefaultHttp2FrameWriter;
import io.netty.handler.codec.http2.DefaultHttp2RemoteFlowController;
import io.netty.handler.codec.http2.Http2Connection;
import io.netty.handler.codec.http2.Http2ConnectionDecoder;
import io.netty.handler.codec.http2.Http2ConnectionEncoder;
import io.netty.handler.codec.http2.Http2ConnectionHandler;
import io.netty.handler.codec.http2.Http2Error;
import io.netty.handler.codec.http2.Http2EventAdapter;
import io.netty.handler.codec.http2.Http2Exception;
import io.netty.handler.codec.http2.Http2Headers;
import io.netty.handler.codec.http2.Http2Settings;
import io.netty.handler.codec.http2.Http2Stream;
import io.netty.handler.codec.http2.UniformStreamByteDistributor;
import io.netty.util.AsciiString;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;

/** One HTTP/2 connection, which all calls share. */
final class Connection extends Http2ConnectionHandler implements Heartbeat.Peer {
  private static final int MAX_STREAMS = 1024;
  private static final int STREAM_WINDOW = 16 << 20;
  private static final int CONNECTION_WINDOW = 64 << 20;
  private static final int FRAME = 256 << 10;

  /** A node has a second more to answer for each 4 MiB that are on their way to it. */
  private static final double NANOS_PER_BYTE = 1e9 / (4 << 20);

  private final Loop loop;
  private final Heartbeat heartbeat;
  private final Set<Exchange> waiting = new LinkedHashSet<>();
  private final Map<Integer, Exchange> open = new HashMap<>();
  private ChannelHandlerContext context;
  private long openBytes;
  private boolean pumpIsDue;

  /** Why it takes no more requests, or null. */
  private String retired;

  private Connection(
      Http2ConnectionDecoder decoder, Http2ConnectionEncoder encoder, Loop loop, Duration pong) {
    super(
        decoder,
        encoder,
        Http2Settings.defaultSettings()
            .pushEnabled(false)
            .initialWindowSize(STREAM_WINDOW)
            .maxFrameSize(FRAME));
    this.loop = loop;
    heartbeat = new Heartbeat(loop, pong, this);
    Events events = new Events();
    decoder.frameListener(events);
    connection().addListener(events);
  }

  /** Begins HTTP/2 on a channel that is connected. A ping may take as long as {@code pong}. */
  static Connection over(Channel channel, Loop loop, Duration pong) throws Http2Exception {
    Http2Connection state = new DefaultHttp2Connection(false);
    // Whole batches then leave one after another, which is how an ordered session stores them.
    UniformStreamByteDistributor distributor = new UniformStreamByteDistributor(state);
    distributor.minAllocationChunk(FRAME);
    state.remote().flowController(new DefaultHttp2RemoteFlowController(state, distributor));
    // Each number is new, and would only push the other headers out of the compression's table.
    DefaultHttp2FrameWriter writer =
        new DefaultHttp2FrameWriter(
            (name, value) -> AsciiString.contentEquals(name, Request.NUMBER_HEADER));
    Http2ConnectionEncoder encoder = new DefaultHttp2ConnectionEncoder(state, writer);
    Http2ConnectionDecoder decoder =
        new DefaultHttp2ConnectionDecoder(state, encoder, new DefaultHttp2FrameReader());
    Connection connection = new Connection(decoder, encoder, loop, pong);
    channel.pipeline().addLast(connection);
    channel.closeFuture().addListener(closed -> connection.drop("the connection was closed"));
    state.local().flowController().incrementWindowSize(state.connectionStream(), CONNECTION_WINDOW);
    return connection;
  }

  boolean isUsable() {
    return retired == null;
  }

  void submit(Exchange exchange) {
    if (retired != null) {
      exchange.fail(Reply.Cause.UNSENT, retired);
      return;
    }
    waiting.add(exchange);
    exchange.reply().whenComplete((reply, cancelled) -> waiting.remove(exchange));
    pumpSoon();
  }

  @Override
  public boolean hasOpenRequests() {
    return !open.isEmpty();
  }

  @Override
  public void ping() {
    if (context.channel().isActive()) {
      encoder().writePing(context, false, 0, context.newPromise());
      pumpSoon();
    }
  }

  /** It skips the orderly shutdown of HTTP/2, which would wait for a node that may be gone. */
  @Override
  public void drop(String why) {
    retire(why);
    open.values().forEach(exchange -> exchange.fail(Reply.Cause.LOST, why));
    if (context.channel().isOpen()) {
      context.close();
    }
  }

  @Override
  public void handlerAdded(ChannelHandlerContext added) throws Exception {
    context = added;
    super.handlerAdded(added);
  }

  @Override
  public void channelRead(ChannelHandlerContext from, Object bytes) throws Exception {
    heartbeat.heard();
    super.channelRead(from, bytes);
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext from, Throwable cause) {
    drop(cause.toString());
  }

  @Override
  protected void onConnectionError(
      ChannelHandlerContext from, boolean outbound, Throwable cause, Http2Exception error) {
    drop(cause.toString());
  }

  private void retire(String why) {
    if (retired == null) {
      retired = why;
      waiting.forEach(exchange -> exchange.fail(Reply.Cause.UNSENT, why));
      waiting.clear();
    }
  }

  /** All that the loop's present tasks write then shares one system call. */
  private void pumpSoon() {
    if (!pumpIsDue) {
      pumpIsDue = true;
      loop.execute(this::pump);
    }
  }

  private void pump() {
    pumpIsDue = false;
    while (!waiting.isEmpty()
        && connection().numActiveStreams() < MAX_STREAMS
        && connection().local().canOpenStream()) {
      Iterator<Exchange> oldest = waiting.iterator();
      Exchange exchange = oldest.next();
      oldest.remove();
      write(exchange);
    }
    context.channel().flush();
    if (retired != null && open.isEmpty()) {
      drop(retired);
    }
  }

  private void write(Exchange exchange) {
    int size = exchange.body().remaining();
    if (!exchange.depart((long) ((openBytes + size) * NANOS_PER_BYTE))) {
      return;
    }
    int stream = connection().local().incrementAndGetNextStreamId();
    open.put(stream, exchange);
    openBytes += size;
    exchange.reply().whenComplete((reply, cancelled) -> forget(stream, size));
    encoder()
        .writeHeaders(context, stream, exchange.head(), 0, size == 0, context.newPromise())
        .addListener(
            written -> {
              if (!written.isSuccess()) {
                exchange.fail(Reply.Cause.LOST, written.cause().toString());
              }
            });
    if (size > 0) {
      ByteBuf body = Unpooled.wrappedBuffer(exchange.body());
      encoder().writeData(context, stream, body, 0, true, context.newPromise());
    }
    heartbeat.start();
    if (stream >= Integer.MAX_VALUE - 2) {
      retire("the connection has used up its streams");
    }
  }

  /** A stream is still there after a timeout, a cancellation, or an answer that came early. */
  private void forget(int stream, int size) {
    open.remove(stream);
    openBytes -= size;
    if (connection().stream(stream) != null && context.channel().isActive()) {
      resetStream(context, stream, Http2Error.CANCEL.code(), context.newPromise());
      pumpSoon();
    } else if (retired != null) {
      pumpSoon();
    }
  }

  private final class Events extends Http2EventAdapter {
    @Override
    public void onHeadersRead(
        ChannelHandlerContext from,
        int stream,
        Http2Headers headers,
        int dependency,
        short weight,
        boolean exclusive,
        int padding,
        boolean isLast) {
      Exchange exchange = open.get(stream);
      if (exchange != null) {
        exchange.receive(headers);
        if (isLast) {
          exchange.answered();
        }
      }
    }

    @Override
    public int onDataRead(
        ChannelHandlerContext from, int stream, ByteBuf data, int padding, boolean isLast) {
      Exchange exchange = open.get(stream);
      if (exchange != null) {
        exchange.receive(data);
        if (isLast) {
          exchange.answered();
        }
      }
      return data.readableBytes() + padding;
    }

    @Override
    public void onRstStreamRead(ChannelHandlerContext from, int stream, long code) {
      Exchange exchange = open.get(stream);
      if (exchange != null && code == Http2Error.REFUSED_STREAM.code()) {
        exchange.fail(Reply.Cause.UNSENT, "the node refused the stream");
      }
    }

    @Override
    public void onSettingsRead(ChannelHandlerContext from, Http2Settings settings) {
      pumpSoon();
    }

    /** HTTP/2 promises that the streams after the last were not processed. */
    @Override
    public void onGoAwayRead(ChannelHandlerContext from, int last, long code, ByteBuf detail) {
      String why = "the node is closing the connection";
      retire(why);
      open.forEach(
          (stream, exchange) -> {
            if (stream > last) {
              exchange.fail(Reply.Cause.UNSENT, why);
            }
          });
      pumpSoon();
    }

    @Override
    public void onStreamClosed(Http2Stream stream) {
      Exchange exchange = open.get(stream.id());
      if (exchange != null) {
        exchange.fail(Reply.Cause.LOST, "the stream was reset");
      }
      if (!waiting.isEmpty()) {
        pumpSoon();
      }
    }
  }
}
