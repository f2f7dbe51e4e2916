package barelog.client;

import java.util.List;
import java.util.OptionalLong;

/**
 * One node's report on the partitions. It may lag behind the latest writes.
 *
 * @param node the id of the node that answered
 * @param metadataPrimary the id of the metadata's primary, if one is known
 * @param backend how that node reaches its device
 * @param formatVersion the format of its store
 * @param partitions every partition
 */
public record Status(
    long node,
    OptionalLong metadataPrimary,
    String backend,
    int formatVersion,
    List<PartitionInfo> partitions) {
  static Status read(Json json) {
    return new Status(
        json.get("node").number(),
        json.get("metadata_primary").optionalNumber(),
        json.get("backend").text(),
        json.get("format_version").count(),
        json.get("partitions").list(PartitionInfo::read));
  }
}
