package barelog.client;

import java.util.concurrent.CompletableFuture;

/** The outcome of a record that a {@link Producer} has taken. It may be ignored. */
public final class Receipt {
  private final Outcomes outcomes;
  private final int place;

  Receipt(Outcomes outcomes, int place) {
    this.outcomes = outcomes;
    this.place = place;
  }

  /** Returns whether the record has an outcome. Records get theirs in the order of sending. */
  public boolean isDone() {
    return outcomes.has(place);
  }

  /**
   * Waits until a quorum has the record durably, and returns its offset, or throws its failure. An
   * interrupt ends only the wait, and so counts as unknown.
   */
  public long offset() {
    return outcomes.await(place);
  }

  /**
   * Does {@link #offset} without blocking. To cancel the future ends only the wait. The futures of
   * different records may complete in any order, and a callback that blocks holds up those of the
   * records in its batch.
   */
  public CompletableFuture<Long> offsetAsync() {
    return outcomes.future(place);
  }
}
