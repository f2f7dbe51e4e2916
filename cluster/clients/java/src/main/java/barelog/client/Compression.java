package barelog.client;

/** How nodes store a partition's records. */
public enum Compression {
  /** As they are. */
  NONE,
  /** With LZ4, the faster. */
  LZ4,
  /** With Zstandard, the smaller. */
  ZSTD,
  /** In a way that a later server has, and this client cannot set. */
  OTHER
}
