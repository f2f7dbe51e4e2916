#ifndef BARELOG_H
#define BARELOG_H

#include <stddef.h>
#include <stdint.h>

#define BARELOG_FOREVER UINT64_MAX

#define BARELOG_OPEN_READ_ONLY 1

#define BARELOG_OPEN_OVERWRITE 2

#define BARELOG_OPEN_UPGRADE 4

#define BARELOG_OPEN_ENCRYPTED 8

#define BARELOG_KEY_LENGTH 32

#define BARELOG_BACKEND_URING 1

#define BARELOG_BACKEND_SYNC 2

#define BARELOG_BACKEND_PASSTHROUGH 3

#define BARELOG_DEALLOCATE_ALWAYS 1

#define BARELOG_DEALLOCATE_NEVER 2

#define BARELOG_COMPRESSION_NONE 0

#define BARELOG_COMPRESSION_LZ4 1

#define BARELOG_COMPRESSION_ZSTD 2

#define BARELOG_UNBOUNDED UINT64_MAX

#define BARELOG_READ_FOLLOW 1

#define BARELOG_READ_IN_FLIGHT 2

#define BARELOG_READ_REVERSE 4

#define BARELOG_READ_THROUGH_RESTARTS 8

enum barelog_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  BARELOG_OK = 0,
  BARELOG_PENDING = 1,
  BARELOG_END = 2,
  BARELOG_UNKNOWN = -1,
  BARELOG_NOT_STORED = -2,
  BARELOG_BUSY = -3,
  BARELOG_FULL = -4,
  BARELOG_TOO_LARGE = -5,
  BARELOG_WRONG_OFFSET = -6,
  BARELOG_OUT_OF_RANGE = -7,
  BARELOG_TRIMMED = -8,
  BARELOG_TRUNCATED = -9,
  BARELOG_STALE_HANDLE = -10,
  BARELOG_NOT_FOUND = -11,
  BARELOG_EXISTS = -12,
  BARELOG_NULL_POINTER = -13,
  BARELOG_INVALID = -14,
  BARELOG_READ_ONLY = -15,
  BARELOG_CLOSED = -16,
  BARELOG_HALTED = -17,
  BARELOG_LOCKED = -18,
  BARELOG_NOT_A_STORE = -19,
  BARELOG_UNSUPPORTED = -20,
  BARELOG_DAMAGED = -21,
  BARELOG_IO = -22,
  BARELOG_SYSTEM = -23,
  BARELOG_INTERNAL = -24,
  BARELOG_KEY = -25,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum barelog_status barelog_status;
#else
typedef int32_t barelog_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

typedef struct barelog_batch barelog_batch;

typedef struct barelog_partition barelog_partition;

typedef struct barelog_reader barelog_reader;

typedef struct barelog_reservation barelog_reservation;

typedef struct barelog_store barelog_store;

typedef struct barelog_token barelog_token;

typedef struct barelog_writer barelog_writer;

typedef struct barelog_options {
  uint64_t size;
  uint64_t flags;
  uint64_t backend;
  uint64_t timeout_us;
  uint64_t max_size;
  uint64_t wal_size;
  uint64_t memory_budget;
  uint64_t retained_capacity;
  uint64_t group_wal_extent;
  uint64_t group_body_work;
  uint64_t body_threshold;
  uint64_t deallocate;
  uint64_t scrub_interval_us;
  uint64_t scrub_rate;
  uint64_t lock_timeout_us;
  uint8_t key[BARELOG_KEY_LENGTH];
} barelog_options;

typedef struct barelog_range {
  uint64_t first;
  uint64_t end;
} barelog_range;

typedef struct barelog_retention {
  uint64_t size;
  uint64_t max_age_us;
  uint64_t max_bytes;
} barelog_retention;

typedef struct barelog_slice {
  const void *data;
  size_t length;
} barelog_slice;

typedef struct barelog_record {
  uint64_t offset;
  uint64_t time_us;
  struct barelog_slice bytes;
} barelog_record;

typedef struct barelog_records {
  const struct barelog_record *items;
  size_t count;
} barelog_records;

typedef struct barelog_entry {
  const char *name;
  size_t name_length;
  struct barelog_slice value;
  uint64_t offset;
} barelog_entry;

typedef struct barelog_entries {
  const struct barelog_entry *items;
  size_t count;
} barelog_entries;

typedef struct barelog_info {
  uint64_t size;
  uint64_t format_version;
  uint64_t block_size;
  uint64_t wal_size;
  uint64_t store_size;
  uint64_t max_size;
  uint64_t used;
  uint64_t unused;
  uint64_t dead;
  uint64_t wal;
  uint64_t superblocks;
  uint64_t can_upgrade;
  uint64_t encrypted;
} barelog_info;

typedef struct barelog_partition_info {
  uint64_t size;
  uint64_t bytes;
  uint64_t original_bytes;
  uint64_t compression;
} barelog_partition_info;

typedef struct barelog_recovery {
  uint64_t size;
  uint64_t clean;
  uint64_t groups;
  uint64_t unconfirmed_groups;
  uint64_t unconfirmed_bodies;
  uint64_t torn_groups;
  uint64_t torn_address;
  uint64_t damaged_copies;
  uint64_t beside_owner;
} barelog_recovery;

typedef struct barelog_metrics {
  uint64_t size;
  uint64_t groups;
  uint64_t wal_bytes;
  uint64_t checkpoints;
  uint64_t barriers;
  uint64_t device_reads;
  uint64_t device_bytes_read;
  uint64_t device_bytes_written;
  uint64_t retained_bytes;
  uint64_t appended_records;
  uint64_t appended_bytes;
  uint64_t busy;
  uint64_t commit_count;
  uint64_t commit_total_us;
  uint64_t commit_p50_us;
  uint64_t commit_p99_us;
  uint64_t commit_p999_us;
  uint64_t commit_max_us;
  uint64_t checkpoint_total_us;
  uint64_t checkpoint_p50_us;
  uint64_t checkpoint_p99_us;
  uint64_t checkpoint_p999_us;
  uint64_t checkpoint_max_us;
  uint64_t oldest_pending_io_us;
  uint64_t space_wal;
  uint64_t space_records;
  uint64_t space_catalog;
  uint64_t space_pinned;
  uint64_t space_set_aside;
  uint64_t space_reserved;
  uint64_t space_free;
  uint64_t packed_bytes;
  uint64_t compacted_bytes;
} barelog_metrics;

typedef struct barelog_device_slice {
  const char *name;
  uint64_t start;
  uint64_t length;
} barelog_device_slice;

typedef struct barelog_device_slices {
  const struct barelog_device_slice *items;
  size_t count;
} barelog_device_slices;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

const char *barelog_version(void);

const char *barelog_last_error(void);

barelog_status barelog_store_open(const char *device,
                                  const struct barelog_options *options,
                                  struct barelog_store **new_store);

barelog_status barelog_store_create(const char *device,
                                    const struct barelog_options *options,
                                    struct barelog_store **new_store);

barelog_status barelog_store_open_or_create(const char *device,
                                            const struct barelog_options *options,
                                            struct barelog_store **new_store);

barelog_status barelog_store_in_memory(const struct barelog_options *options,
                                       struct barelog_store **new_store);

barelog_status barelog_store_rekey(const char *device,
                                   const uint8_t *new_key,
                                   const struct barelog_options *options);

barelog_status barelog_store_grow(const struct barelog_store *store,
                                  uint64_t max_size,
                                  struct barelog_token **new_token);

barelog_status barelog_store_checkpoint(const struct barelog_store *store,
                                        struct barelog_token **new_token);

barelog_status barelog_store_compact(const struct barelog_store *store,
                                     struct barelog_token **new_token);

barelog_status barelog_store_eventfd(const struct barelog_store *store, int *fd);

barelog_status barelog_store_close(const struct barelog_store *store);

void barelog_store_free(struct barelog_store *store);

barelog_status barelog_partition_open(const struct barelog_store *store,
                                      const char *name,
                                      struct barelog_partition **new_partition);

barelog_status barelog_partition_create(const struct barelog_store *store,
                                        const char *name,
                                        uint64_t first_offset,
                                        struct barelog_partition **new_partition,
                                        struct barelog_token **new_token);

barelog_status barelog_partition_open_or_create(const struct barelog_store *store,
                                                const char *name,
                                                struct barelog_partition **new_partition);

barelog_status barelog_partition_offsets(const struct barelog_partition *partition,
                                         struct barelog_range *range);

barelog_status barelog_partition_next_offset(const struct barelog_partition *partition,
                                             uint64_t *offset);

barelog_status barelog_partition_wait_durable(const struct barelog_partition *partition,
                                              uint64_t offset,
                                              uint64_t timeout_us);

barelog_status barelog_partition_offset_at(const struct barelog_partition *partition,
                                           uint64_t time_us,
                                           uint64_t *offset);

barelog_status barelog_partition_metadata(const struct barelog_partition *partition,
                                          const void *key,
                                          size_t key_length,
                                          void *buffer,
                                          size_t capacity,
                                          size_t *value_length);

barelog_status barelog_partition_position(const struct barelog_partition *partition,
                                          const char *name,
                                          uint64_t *offset);

barelog_status barelog_partition_retention(const struct barelog_partition *partition,
                                           struct barelog_retention *retention);

void barelog_partition_free(struct barelog_partition *partition);

barelog_status barelog_writer_open(const struct barelog_partition *partition,
                                   struct barelog_writer **new_writer);

barelog_status barelog_writer_set_timeout(struct barelog_writer *writer, uint64_t timeout_us);

barelog_status barelog_writer_append(struct barelog_writer *writer,
                                     const void *data,
                                     size_t length,
                                     struct barelog_token **new_token);

barelog_status barelog_writer_append_many(struct barelog_writer *writer,
                                          const struct barelog_slice *slices,
                                          size_t count,
                                          struct barelog_token **new_token);

barelog_status barelog_writer_append_at(struct barelog_writer *writer,
                                        uint64_t expected,
                                        const struct barelog_slice *slices,
                                        size_t count,
                                        struct barelog_token **new_token);

barelog_status barelog_writer_append_vectored(struct barelog_writer *writer,
                                              const struct barelog_slice *slices,
                                              size_t count,
                                              struct barelog_token **new_token);

barelog_status barelog_writer_resume(struct barelog_writer *writer, uint64_t *offset);

barelog_status barelog_install_begin(struct barelog_writer *writer,
                                     uint64_t first_offset,
                                     struct barelog_writer **new_writer);

barelog_status barelog_install_commit(struct barelog_writer *writer,
                                      struct barelog_partition **new_partition,
                                      struct barelog_token **new_token);

void barelog_writer_free(struct barelog_writer *writer);

barelog_status barelog_writer_reserve(struct barelog_writer *writer,
                                      size_t length,
                                      void **memory,
                                      struct barelog_reservation **new_reservation);

barelog_status barelog_writer_commit(struct barelog_writer *writer,
                                     struct barelog_reservation *reservation,
                                     size_t length,
                                     struct barelog_token **new_token);

void barelog_reservation_free(struct barelog_reservation *reservation);

barelog_status barelog_batch_create(struct barelog_batch **new_batch);

barelog_status barelog_batch_append(struct barelog_batch *batch,
                                    struct barelog_writer *writer,
                                    const void *data,
                                    size_t length);

barelog_status barelog_batch_expect(struct barelog_batch *batch,
                                    struct barelog_writer *writer,
                                    uint64_t next_offset);

barelog_status barelog_batch_timestamp(struct barelog_batch *batch, uint64_t time_us);

barelog_status barelog_batch_trim(struct barelog_batch *batch,
                                  struct barelog_writer *writer,
                                  uint64_t before);

barelog_status barelog_batch_purge(struct barelog_batch *batch, struct barelog_writer *writer);

barelog_status barelog_batch_truncate(struct barelog_batch *batch,
                                      struct barelog_writer *writer,
                                      uint64_t from);

barelog_status barelog_batch_delete(struct barelog_batch *batch, struct barelog_writer *writer);

barelog_status barelog_batch_set_metadata(struct barelog_batch *batch,
                                          struct barelog_writer *writer,
                                          const void *key,
                                          size_t key_length,
                                          const void *value,
                                          size_t length);

barelog_status barelog_batch_remove_metadata(struct barelog_batch *batch,
                                             struct barelog_writer *writer,
                                             const void *key,
                                             size_t key_length);

barelog_status barelog_batch_set_position(struct barelog_batch *batch,
                                          struct barelog_writer *writer,
                                          const char *name,
                                          uint64_t offset);

barelog_status barelog_batch_remove_position(struct barelog_batch *batch,
                                             struct barelog_writer *writer,
                                             const char *name);

barelog_status barelog_batch_set_hold(struct barelog_batch *batch,
                                      struct barelog_writer *writer,
                                      const char *name,
                                      uint64_t offset);

barelog_status barelog_batch_remove_hold(struct barelog_batch *batch,
                                         struct barelog_writer *writer,
                                         const char *name);

barelog_status barelog_batch_set_retention(struct barelog_batch *batch,
                                           struct barelog_writer *writer,
                                           const struct barelog_retention *retention);

barelog_status barelog_batch_set_compression(struct barelog_batch *batch,
                                             struct barelog_writer *writer,
                                             uint64_t compression);

barelog_status barelog_batch_submit(struct barelog_batch *batch,
                                    const struct barelog_store *store,
                                    uint64_t timeout_us,
                                    struct barelog_token **new_token);

barelog_status barelog_batch_offsets(const struct barelog_batch *batch,
                                     struct barelog_writer *writer,
                                     struct barelog_range *range);

barelog_status barelog_batch_clear(struct barelog_batch *batch);

void barelog_batch_free(struct barelog_batch *batch);

barelog_status barelog_token_offsets(const struct barelog_token *token,
                                     struct barelog_range *range);

barelog_status barelog_token_wait(const struct barelog_token *token, uint64_t timeout_us);

barelog_status barelog_token_clone(const struct barelog_token *token,
                                   struct barelog_token **new_token);

void barelog_token_free(struct barelog_token *token);

barelog_status barelog_reader_open(const struct barelog_partition *partition,
                                   uint64_t first,
                                   uint64_t end,
                                   uint64_t flags,
                                   struct barelog_reader **new_reader);

barelog_status barelog_reader_open_since(const struct barelog_partition *partition,
                                         uint64_t time_us,
                                         uint64_t flags,
                                         struct barelog_reader **new_reader);

barelog_status barelog_reader_next(struct barelog_reader *reader,
                                   uint64_t timeout_us,
                                   struct barelog_record *record);

void barelog_reader_free(struct barelog_reader *reader);

barelog_status barelog_partition_fetch(const struct barelog_partition *partition,
                                       uint64_t first,
                                       size_t max_bytes,
                                       struct barelog_records **new_records);

void barelog_records_free(struct barelog_records *records);

barelog_status barelog_store_partitions(const struct barelog_store *store,
                                        struct barelog_entries **new_entries);

barelog_status barelog_store_notes(const struct barelog_store *store,
                                   struct barelog_entries **new_entries);

barelog_status barelog_store_damage(const struct barelog_store *store,
                                    struct barelog_entries **new_entries);

barelog_status barelog_partition_all_metadata(const struct barelog_partition *partition,
                                              struct barelog_entries **new_entries);

barelog_status barelog_partition_positions(const struct barelog_partition *partition,
                                           struct barelog_entries **new_entries);

barelog_status barelog_partition_holds(const struct barelog_partition *partition,
                                       struct barelog_entries **new_entries);

void barelog_entries_free(struct barelog_entries *entries);

barelog_status barelog_store_info(const struct barelog_store *store, struct barelog_info *info);

barelog_status barelog_store_partition_info(const struct barelog_store *store,
                                            const char *name,
                                            struct barelog_partition_info *partition_info);

barelog_status barelog_store_recovery(const struct barelog_store *store,
                                      struct barelog_recovery *recovery);

barelog_status barelog_store_metrics(const struct barelog_store *store,
                                     struct barelog_metrics *metrics);

barelog_status barelog_store_backup(const struct barelog_store *store, const char *backup);

barelog_status barelog_store_backup_since(const struct barelog_store *store,
                                          const char *base,
                                          const char *backup);

barelog_status barelog_store_restore(const char *backup,
                                     const char *device,
                                     const struct barelog_options *options);

barelog_status barelog_store_restore_chain(const char *const *backups,
                                           size_t count,
                                           const char *device,
                                           const struct barelog_options *options);

barelog_status barelog_store_scrub(const struct barelog_store *store);

barelog_status barelog_store_verify(const char *device,
                                    const struct barelog_options *options,
                                    struct barelog_entries **new_entries);

barelog_status barelog_store_dump(const char *device,
                                  const struct barelog_options *options,
                                  struct barelog_entries **new_entries);

barelog_status barelog_device_create_slices(const char *device,
                                            const char *const *names,
                                            size_t count,
                                            uint64_t start,
                                            uint64_t length,
                                            const struct barelog_options *options);

barelog_status barelog_device_list_slices(const char *device,
                                          const struct barelog_options *options,
                                          struct barelog_device_slices **new_slices);

void barelog_device_slices_free(struct barelog_device_slices *list);

barelog_status barelog_device_remove_slice(const char *device,
                                           const char *name,
                                           const struct barelog_options *options);

barelog_status barelog_device_remove_all_slices(const char *device,
                                                const struct barelog_options *options);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BARELOG_H */
