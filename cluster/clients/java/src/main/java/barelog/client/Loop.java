package barelog.client;

import io.netty.channel.EventLoop;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;

/**
 * A client's network thread. Connections, routes, sessions and retries are touched only there, so
 * they have no locks. No code of the user's runs there.
 */
final class Loop {
  /** For what may block: the user's callbacks, and the resolving of hosts. */
  static final Executor WORKERS =
      Executors.newCachedThreadPool(new DefaultThreadFactory("barelog-worker", true));

  static final String CLOSED = "the client is closed; build a new one";

  /** Something that will run later. */
  interface Timer {
    Timer NONE = () -> {};

    void cancel();
  }

  private final EventLoopGroup group =
      new MultiThreadIoEventLoopGroup(
          1, new DefaultThreadFactory("barelog-network", true), NioIoHandler.newFactory());
  private final EventLoop thread = group.next();
  private final Set<Runnable> closeHooks = new HashSet<>();
  private boolean closed;
  private volatile boolean stopped;

  EventLoop thread() {
    return thread;
  }

  /** A task that comes after the stop is dropped: the close hooks have ended whatever it served. */
  void execute(Runnable task) {
    try {
      if (!stopped) {
        thread.execute(task);
      }
    } catch (RejectedExecutionException e) {
      if (!stopped) {
        throw e;
      }
    }
  }

  Timer schedule(long nanos, Runnable task) {
    if (stopped) {
      return Timer.NONE;
    }
    Future<?> scheduled = thread.schedule(task, nanos, TimeUnit.NANOSECONDS);
    return () -> scheduled.cancel(false);
  }

  /** Has the hook run when the client closes, which is at once if it has. */
  void addCloseHook(Runnable hook) {
    synchronized (this) {
      if (!closed) {
        closeHooks.add(hook);
        return;
      }
    }
    hook.run();
  }

  synchronized void removeCloseHook(Runnable hook) {
    closeHooks.remove(hook);
  }

  synchronized boolean isClosed() {
    return closed;
  }

  /** Runs the close hooks, unless that was done before. The thread goes on until it is stopped. */
  boolean close() {
    List<Runnable> hooks;
    synchronized (this) {
      if (closed) {
        return false;
      }
      closed = true;
      hooks = List.copyOf(closeHooks);
      closeHooks.clear();
    }
    hooks.forEach(Runnable::run);
    return true;
  }

  /** Ends the thread, which closes its connections. Only the thread itself calls this. */
  void stop() {
    stopped = true;
    group.shutdownGracefully(0, 1, TimeUnit.SECONDS);
  }
}
