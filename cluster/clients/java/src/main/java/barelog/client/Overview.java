package barelog.client;

import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * The state of a cluster at a glance.
 *
 * @param replicas how many replicas a partition is to have, or empty if every node has every one
 * @param partitions how many partitions there are
 * @param metadataPrimary the id of the metadata's primary, if it has one
 * @param canStopOne whether every partition keeps its quorum if any one more node is stopped
 * @param settled whether no move is under way or planned, and no node has replicas to give up
 * @param nodes each member
 * @param unavailable the names of the partitions that have no primary
 * @param underReplicated the partitions that have fewer replicas than they should
 * @param moves the moves that are under way
 * @param plannedMoves how many further moves are planned
 * @param warnings what needs an operator
 */
public record Overview(
    OptionalLong replicas,
    long partitions,
    OptionalLong metadataPrimary,
    boolean canStopOne,
    boolean settled,
    List<NodeState> nodes,
    List<String> unavailable,
    List<UnderReplicated> underReplicated,
    List<Move> moves,
    long plannedMoves,
    List<String> warnings) {
  /**
   * The state of a member.
   *
   * @param node its id
   * @param address {@code HOST:PORT}, as the other nodes reach it
   * @param zone its zone, if it has one
   * @param state {@code up}, {@code down}, or {@code dead} once its replicas are made elsewhere
   * @param duty {@code active}, {@code draining}, {@code drained} or {@code leaving}
   * @param votesOnMetadata whether it is one of the metadata's voters
   * @param replicas how many partitions it has, is getting, or has yet to give up
   * @param primaries how many it is the primary of
   * @param usedBytes the bytes of its records, if it has answered
   * @param roomBytes what it can take before it refuses appends, if it has answered
   * @param canStop whether every partition, and the metadata, has a quorum without it
   */
  public record NodeState(
      long node,
      String address,
      Optional<String> zone,
      String state,
      String duty,
      boolean votesOnMetadata,
      long replicas,
      long primaries,
      OptionalLong usedBytes,
      OptionalLong roomBytes,
      boolean canStop) {
    private static NodeState read(Json json) {
      return new NodeState(
          json.get("node").number(),
          json.get("address").text(),
          json.get("zone").optional(Json::text),
          json.get("state").text(),
          json.get("duty").text(),
          json.get("votes_on_metadata").flag(),
          json.get("replicas").number(),
          json.get("primaries").number(),
          json.get("used_bytes").optionalNumber(),
          json.get("room_bytes").optionalNumber(),
          json.get("can_stop").flag());
    }
  }

  /**
   * A partition that lacks a replica, or has one that is down or behind.
   *
   * @param name its name
   * @param inSync the nodes whose replicas vote, are up and have caught up
   * @param wanted how many there should be
   */
  public record UnderReplicated(String name, List<Long> inSync, int wanted) {
    private static UnderReplicated read(Json json) {
      return new UnderReplicated(
          json.get("name").text(),
          json.get("in_sync").list(Json::number),
          json.get("wanted").count());
    }
  }

  /**
   * A change of a partition's replicas.
   *
   * @param name the partition's name
   * @param from the nodes that give their replicas up
   * @param to the nodes that get one
   * @param percent how much of the partition those have
   */
  public record Move(String name, List<Long> from, List<Long> to, int percent) {
    private static Move read(Json json) {
      return new Move(
          json.get("name").text(),
          json.get("from").list(Json::number),
          json.get("to").list(Json::number),
          json.get("percent").count());
    }
  }

  static Overview read(Json json) {
    return new Overview(
        json.get("replicas").optionalNumber(),
        json.get("partitions").number(),
        json.get("metadata_primary").optionalNumber(),
        json.get("can_stop_one").flag(),
        json.get("settled").flag(),
        json.get("nodes").list(NodeState::read),
        json.get("unavailable").list(Json::text),
        json.get("under_replicated").list(UnderReplicated::read),
        json.get("moves").list(Move::read),
        json.get("planned_moves").number(),
        json.get("warnings").list(Json::text));
  }
}
