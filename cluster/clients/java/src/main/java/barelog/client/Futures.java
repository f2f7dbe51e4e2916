package barelog.client;

import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/** The steps that calls are composed of. */
final class Futures {
  private Futures() {}

  /** Goes on in another way if the step fails. */
  static <T> CompletableFuture<T> recover(
      CompletableFuture<T> step, Function<BarelogException, CompletableFuture<T>> otherwise) {
    return step.exceptionallyCompose(thrown -> otherwise.apply(BarelogException.from(thrown)));
  }

  /** Backs off and tries again, or fails if the deadline is too near. */
  static <T> CompletableFuture<T> retry(
      Scope scope, BarelogException failure, Supplier<CompletableFuture<T>> again) {
    return scope
        .backOff()
        .thenCompose(hasTime -> hasTime ? again.get() : CompletableFuture.failedFuture(failure));
  }

  /** Takes a certain failure of this kind for a success. */
  static <T> CompletableFuture<T> orElse(CompletableFuture<T> step, ErrorKind kind, T value) {
    return recover(
        step,
        failure ->
            failure.kind() == kind && !failure.isUnknown()
                ? CompletableFuture.completedFuture(value)
                : CompletableFuture.failedFuture(failure));
  }
}
