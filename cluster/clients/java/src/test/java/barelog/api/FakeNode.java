package barelog.api;

import static java.nio.charset.StandardCharsets.UTF_8;

import barelog.client.BarelogClient;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http2.DefaultHttp2DataFrame;
import io.netty.handler.codec.http2.DefaultHttp2Headers;
import io.netty.handler.codec.http2.DefaultHttp2HeadersFrame;
import io.netty.handler.codec.http2.Http2FrameCodecBuilder;
import io.netty.handler.codec.http2.Http2Headers;
import io.netty.handler.codec.http2.Http2HeadersFrame;
import io.netty.handler.codec.http2.Http2StreamFrame;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** An HTTP/2 server with fixed answers. A request that it has no answer for stays open. */
final class FakeNode implements AutoCloseable {
  private record Answer(String status, byte[] body) {}

  private final EventLoopGroup group =
      new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory());
  private final Map<String, Answer> answers = new ConcurrentHashMap<>();
  private final Queue<String> requests = new ConcurrentLinkedQueue<>();
  private final BlockingQueue<String> unanswered = new LinkedBlockingQueue<>();
  private final int port;

  FakeNode() {
    answer("GET /health", "{}");
    Channel listener =
        new ServerBootstrap()
            .group(group)
            .channel(NioServerSocketChannel.class)
            .childHandler(
                new ChannelInitializer<>() {
                  @Override
                  protected void initChannel(Channel channel) {
                    channel
                        .pipeline()
                        .addLast(Http2FrameCodecBuilder.forServer().build(), new Answering());
                  }
                })
            .bind("127.0.0.1", 0)
            .syncUninterruptibly()
            .channel();
    port = ((InetSocketAddress) listener.localAddress()).getPort();
  }

  /** Its timeouts are ones that a loaded machine does not reach. */
  BarelogClient.Builder client() {
    Duration patient = Duration.ofSeconds(20);
    return BarelogClient.builder("http://127.0.0.1:" + port)
        .attemptTimeout(patient)
        .connectTimeout(patient);
  }

  /** The pattern is for the method, a space and the path. */
  void answer(String pattern, byte[] body) {
    answers.put(pattern, new Answer("200", body));
  }

  /** The JSON has single quotes. */
  void answer(String pattern, String json) {
    answer(pattern, json.replace('\'', '"').getBytes(UTF_8));
  }

  void refuse(String pattern, String code, String outcome) {
    String json = "{\"code\": \"%s\", \"outcome\": \"%s\"}".formatted(code, outcome);
    answers.put(pattern, new Answer("409", json.getBytes(UTF_8)));
  }

  long count(String pattern) {
    return requests.stream().filter(request -> request.matches(pattern)).count();
  }

  String awaitUnanswered() throws InterruptedException {
    return unanswered.take();
  }

  @Override
  public void close() {
    group.shutdownGracefully(0, 1, TimeUnit.SECONDS);
  }

  private final class Answering extends SimpleChannelInboundHandler<Http2StreamFrame> {
    @Override
    protected void channelRead0(ChannelHandlerContext context, Http2StreamFrame frame) {
      if (!(frame instanceof Http2HeadersFrame head)) {
        return;
      }
      String request = head.headers().method() + " " + head.headers().path();
      requests.add(request);
      String pattern = answers.keySet().stream().filter(request::matches).findAny().orElse(null);
      if (pattern == null) {
        unanswered.add(request);
        return;
      }
      Answer answer = answers.get(pattern);
      Http2Headers headers = new DefaultHttp2Headers().status(answer.status());
      context.write(new DefaultHttp2HeadersFrame(headers).stream(frame.stream()));
      context.writeAndFlush(
          new DefaultHttp2DataFrame(Unpooled.wrappedBuffer(answer.body()), true)
              .stream(frame.stream()));
    }

    /** A client that closes resets its connection. */
    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      context.close();
    }
  }
}
