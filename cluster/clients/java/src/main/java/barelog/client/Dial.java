package barelog.client;

import io.netty.bootstrap.Bootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.WriteBufferWaterMark;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.http2.Http2Exception;
import io.netty.handler.ssl.SslHandler;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import javax.net.ssl.SSLException;

/** One connect to a node, up to its first answer. It belongs to no call, so none can cancel it. */
final class Dial {
  private static final WriteBufferWaterMark BUFFERED = new WriteBufferWaterMark(512 << 10, 1 << 20);

  private final Loop loop;
  private final Address address;
  private final Settings settings;
  private final List<Exchange> waiting = new ArrayList<>();
  private final Loop.Timer timer;
  private Channel channel;
  private Connection connection;
  private Reply.Silence failure;
  private boolean ended;

  Dial(Loop loop, Address address, Settings settings) {
    this.loop = loop;
    this.address = address;
    this.settings = settings;
    String late = "no answer within " + settings.connectTimeout().toMillis() + " ms of connecting";
    timer =
        loop.schedule(settings.connectTimeout().toNanos(), () -> fail(Reply.Cause.UNSENT, late));
    Loop.WORKERS.execute(this::resolve);
  }

  /** Whether it is under way, or has made a connection that is still good. */
  boolean isUsable() {
    return !ended || (failure == null && connection.isUsable());
  }

  void submit(Exchange exchange) {
    if (!ended) {
      waiting.add(exchange);
    } else if (failure == null) {
      connection.submit(exchange);
    } else {
      exchange.fail(failure.cause(), failure.why());
    }
  }

  private void resolve() {
    try {
      List<InetAddress> hosts = List.of(InetAddress.getAllByName(address.host()));
      loop.execute(() -> connect(hosts.iterator()));
    } catch (UnknownHostException e) {
      loop.execute(() -> fail(Reply.Cause.UNSENT, "the host has no address; check its name"));
    }
  }

  private void connect(Iterator<InetAddress> hosts) {
    if (ended) {
      return;
    }
    ChannelFuture connecting =
        new Bootstrap()
            .group(loop.thread())
            .channel(NioSocketChannel.class)
            .option(ChannelOption.TCP_NODELAY, true)
            .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, 0)
            .option(ChannelOption.WRITE_BUFFER_WATER_MARK, BUFFERED)
            .handler(new Handshaking())
            .connect(hosts.next(), address.port());
    channel = connecting.channel();
    connecting.addListener(
        connected -> {
          if (connected.isSuccess()) {
            // A server speaks first, so its bytes must find their handler in place.
            if (settings.tls() == null) {
              probe();
            } else {
              secure();
            }
          } else if (hosts.hasNext()) {
            loop.execute(() -> connect(hosts));
          } else {
            fail(Reply.Cause.UNSENT, connected.cause().toString());
          }
        });
  }

  private void secure() {
    SslHandler tls = settings.tls().handler(address);
    tls.handshakeFuture()
        .addListener(
            shaken -> {
              if (shaken.cause() instanceof SSLException refused) {
                fail(
                    Reply.Cause.TLS,
                    refused.getMessage() + "; check the CA, the host's name and the scheme");
              } else if (!shaken.isSuccess()) {
                fail(Reply.Cause.UNSENT, "no answer in TLS (" + shaken.cause() + ")");
              } else if (!Tls.HTTP2.equals(tls.engine().getApplicationProtocol())) {
                fail(Reply.Cause.TLS, "the node does not offer HTTP/2; check the roster");
              } else {
                probe();
              }
            });
    channel.pipeline().addFirst(tls);
  }

  /** The kernel accepts connections for a paused process, so the node itself must answer first. */
  private void probe() {
    if (!channel.isActive()) {
      fail(Reply.Cause.UNSENT, "the node closed the connection at once");
      return;
    }
    try {
      channel.pipeline().remove(Handshaking.class);
      connection = Connection.over(channel, loop, settings.pingTimeout());
    } catch (Http2Exception e) {
      fail(Reply.Cause.UNSENT, e.toString());
      return;
    }
    Request<Void> health = Request.read("/health", Request.DONE);
    Exchange exchange =
        new Exchange(
            health.head(settings.scheme(), address),
            health.body(),
            false,
            settings.connectTimeout().toNanos(),
            new Scope(loop, settings.connectTimeout()));
    exchange.reply().thenAccept(this::probed);
    connection.submit(exchange);
  }

  private void probed(Reply reply) {
    if (reply instanceof Reply.Silence silence) {
      String remedy = settings.tls() == null ? "; does it need https://?" : "";
      fail(Reply.Cause.UNSENT, "no answer in HTTP/2 (" + silence.why() + ")" + remedy);
    } else {
      end();
    }
  }

  private void fail(Reply.Cause cause, String why) {
    if (failure != null || ended) {
      return;
    }
    failure = new Reply.Silence(cause, why);
    if (connection != null) {
      connection.drop(why);
    } else if (channel != null && channel.isRegistered()) {
      channel.close();
    }
    end();
  }

  /** Requests leave in the order they came, since a node holds a batch until the one before it. */
  private void end() {
    ended = true;
    timer.cancel();
    waiting.forEach(this::submit);
    waiting.clear();
  }

  /** The futures of the connect and the handshake report errors, which Netty would log as well. */
  private static final class Handshaking extends ChannelInboundHandlerAdapter {
    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      context.close();
    }
  }
}
