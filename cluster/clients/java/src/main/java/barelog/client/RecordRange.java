package barelog.client;

import java.util.List;

/**
 * The records of one fetch.
 *
 * @param records consecutive records, of which there are none only at or past the end
 * @param nextOffset where to read on
 * @param endOffset the offset that the partition's next record will get
 */
public record RecordRange(List<StoredRecord> records, long nextOffset, long endOffset) {}
