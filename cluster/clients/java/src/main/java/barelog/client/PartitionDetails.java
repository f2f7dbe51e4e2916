package barelog.client;

import java.util.Map;

/**
 * All about a partition but its records, as of one moment.
 *
 * @param id what tells it from any other partition that has had its name
 * @param firstOffset the first offset that is kept
 * @param nextOffset the offset that the next record gets
 * @param policy its limits and compression
 * @param positions each consumer's position
 */
public record PartitionDetails(
    String id, long firstOffset, long nextOffset, Policy policy, Map<String, Long> positions) {
  static Request<PartitionDetails> request(PartitionPath path) {
    return Request.read(path.route(""), Request.json(PartitionDetails::read))
        .query("details", true);
  }

  private static PartitionDetails read(Json json) {
    return new PartitionDetails(
        json.get("id").text(),
        json.get("first_offset").number(),
        json.get("next_offset").number(),
        Policy.read(json.get("policy")),
        json.get("positions").numbers());
  }
}
