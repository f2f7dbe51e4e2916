package barelog.client;

import java.util.List;
import java.util.Optional;

/**
 * One page of a cluster's partitions.
 *
 * @param partitions in the order of their names' bytes
 * @param next the name that the next page begins after, if there is one
 */
public record Listing(List<Entry> partitions, Optional<String> next) {
  /**
   * A partition on a page.
   *
   * @param name its name
   * @param id its {@linkplain PartitionDetails#id id}
   */
  public record Entry(String name, String id) {}

  static Listing read(Json json) {
    return new Listing(
        json.get("partitions")
            .list(each -> new Entry(each.get("name").text(), each.get("id").text())),
        json.get("next").optional(Json::text));
  }
}
