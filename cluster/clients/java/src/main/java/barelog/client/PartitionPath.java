package barelog.client;

/** Where a partition's routes are, and the id that it must have, which may be null. */
record PartitionPath(String base, String encodedId) {
  static PartitionPath of(String name) {
    return new PartitionPath("/v1/partitions/" + Names.segment("partition", name), null);
  }

  PartitionPath withId(String id) {
    return new PartitionPath(base, Names.encode(id));
  }

  String route(String rest) {
    return encodedId == null ? base + rest : base + rest + "?partition_id=" + encodedId;
  }

  String position(String consumer) {
    return route("/positions/" + Names.segment("consumer", consumer));
  }
}
