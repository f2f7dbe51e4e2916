package barelog.client;

import java.util.OptionalLong;

/**
 * A partition's primary and offsets.
 *
 * @param name its name
 * @param primary the id of its primary, if one is known
 * @param firstOffset the first offset that is kept
 * @param nextOffset the offset that the next record gets
 */
public record PartitionInfo(String name, OptionalLong primary, long firstOffset, long nextOffset) {
  static PartitionInfo read(Json json) {
    return new PartitionInfo(
        json.get("name").text(),
        json.get("primary").optionalNumber(),
        json.get("first_offset").number(),
        json.get("next_offset").number());
  }
}
