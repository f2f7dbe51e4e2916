package barelog.client;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/**
 * A handle for looking at a cluster and changing it. It is immutable.
 *
 * <p>A change of members or replicas needs the peers' token. No change is sent again once it is in
 * doubt. The ids of nodes are unsigned.
 */
public final class Cluster {
  private static final Function<ByteBuffer, Members> MEMBERS = Request.json(Members::read);

  private final Loop loop;
  private final Router metadata;

  /** For what every node answers, which says nothing of where the metadata's primary is. */
  private final Router anyNode;

  private final Duration deadline;

  Cluster(Loop loop, Router metadata, Router anyNode, Duration deadline) {
    this.loop = loop;
    this.metadata = metadata;
    this.anyNode = anyNode;
    this.deadline = deadline;
  }

  /** Returns a handle whose calls have another deadline. */
  public Cluster withDeadline(Duration time) {
    return new Cluster(loop, metadata, anyNode, Arguments.timeout("a deadline", time));
  }

  /** Waits until a node is ready. It does not check the token. */
  public void ping() {
    Call.await(pingAsync());
  }

  /** Does {@link #ping} without blocking. */
  public CompletableFuture<Void> pingAsync() {
    return call(anyNode, Request.read("/health", Request.DONE));
  }

  /** Returns the report of the first node that answers. */
  public Status status() {
    return Call.await(statusAsync());
  }

  /** Does {@link #status} without blocking. */
  public CompletableFuture<Status> statusAsync() {
    return call(anyNode, Request.read("/v1/status", Request.json(Status::read)));
  }

  /** Returns the nodes, what is under-replicated or moving, and which nodes may be stopped. */
  public Overview overview() {
    return Call.await(overviewAsync());
  }

  /** Does {@link #overview} without blocking. */
  public CompletableFuture<Overview> overviewAsync() {
    return call(anyNode, Request.read("/v1/cluster", Request.json(Overview::read)));
  }

  /** Lists the first 1,000 partitions. */
  public Listing list() {
    return Call.await(listAsync());
  }

  /** Does {@link #list()} without blocking. */
  public CompletableFuture<Listing> listAsync() {
    return call(metadata, listing());
  }

  /** Lists up to 1,000 partitions whose names come after this one. */
  public Listing list(String after) {
    return Call.await(listAsync(after));
  }

  /** Does {@link #list(String)} without blocking. */
  public CompletableFuture<Listing> listAsync(String after) {
    return call(metadata, listing().query("after", Objects.requireNonNull(after, "after")));
  }

  /** Returns the cluster's nodes. */
  public Members members() {
    return Call.await(membersAsync());
  }

  /** Does {@link #members} without blocking. */
  public CompletableFuture<Members> membersAsync() {
    return call(metadata, Request.read("/v1/members", MEMBERS));
  }

  /** Adds the node that runs at {@code HOST:PORT}. The client's roster stays as it is. */
  public Members addMember(long node, String address) {
    return Call.await(addMemberAsync(node, address));
  }

  /** Does {@link #addMember} without blocking. */
  public CompletableFuture<Members> addMemberAsync(long node, String address) {
    return call(metadata, Request.write("PUT", member(node), MEMBERS).field("address", address));
  }

  /** Removes a node. Where partitions are placed, it stays listed until its replicas have moved. */
  public Members removeMember(long node) {
    return Call.await(removeMemberAsync(node));
  }

  /** Does {@link #removeMember} without blocking. */
  public CompletableFuture<Members> removeMemberAsync(long node) {
    return call(metadata, Request.write("DELETE", member(node), MEMBERS));
  }

  /**
   * Removes a node that is down at once, although partitions may then never have a quorum again.
   */
  public Members removeMemberByForce(long node) {
    return Call.await(removeMemberByForceAsync(node));
  }

  /** Does {@link #removeMemberByForce} without blocking. */
  public CompletableFuture<Members> removeMemberByForceAsync(long node) {
    return call(metadata, Request.write("DELETE", member(node), MEMBERS).query("force", true));
  }

  /** Has a node begin to give up all its replicas, or with false, get its share again. */
  public void setDraining(long node, boolean drains) {
    Call.await(setDrainingAsync(node, drains));
  }

  /** Does {@link #setDraining} without blocking. */
  public CompletableFuture<Void> setDrainingAsync(long node, boolean drains) {
    return call(
        metadata, Request.write(drains ? "PUT" : "DELETE", member(node) + "/drain", Request.DONE));
  }

  /** Has every partition begin to move to this number of replicas, from 1 to 9. */
  public void setReplicas(int replicas) {
    Call.await(setReplicasAsync(replicas));
  }

  /** Does {@link #setReplicas} without blocking. */
  public CompletableFuture<Void> setReplicasAsync(int replicas) {
    return call(
        metadata,
        Request.write("PUT", "/v1/cluster/replicas", Request.DONE).field("replicas", replicas));
  }

  /**
   * Has the cluster adopt a version of the protocol, after which no node can go back to an earlier
   * release. It fails with {@link ErrorKind#CONFLICT} while a member is older or down.
   */
  public void adoptVersion(int version) {
    Call.await(adoptVersionAsync(version));
  }

  /** Does {@link #adoptVersion} without blocking. */
  public CompletableFuture<Void> adoptVersionAsync(int version) {
    return call(
        metadata, Request.write("PUT", "/v1/version", Request.DONE).field("version", version));
  }

  private static Request<Listing> listing() {
    return Request.read("/v1/partitions", Request.json(Listing::read));
  }

  private static String member(long node) {
    return "/v1/members/" + Long.toUnsignedString(node);
  }

  private <T> CompletableFuture<T> call(Router router, Request<T> request) {
    return Call.start(loop, deadline, scope -> router.send(request, scope));
  }
}
