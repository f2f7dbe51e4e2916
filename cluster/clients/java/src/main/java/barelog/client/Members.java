package barelog.client;

import java.util.List;
import java.util.Optional;

/**
 * The nodes of a cluster.
 *
 * @param members each node
 * @param settled whether the last change has been carried out everywhere
 */
public record Members(List<Member> members, boolean settled) {
  /**
   * A node of a cluster.
   *
   * @param node its id
   * @param address {@code HOST:PORT}, as the other nodes reach it
   * @param storeId the id of its store, which tells a wiped node from its former self
   */
  public record Member(long node, String address, Optional<String> storeId) {
    private static Member read(Json json) {
      return new Member(
          json.get("node").number(),
          json.get("address").text(),
          json.get("store_id").optional(Json::text));
    }
  }

  static Members read(Json json) {
    return new Members(json.get("members").list(Member::read), json.get("settled").flag());
  }
}
