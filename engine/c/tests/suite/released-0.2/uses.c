// Each name that release 0.2 added, with its type, value or place. It must go on compiling, and
// on running with a later library.

#include <stddef.h>

#include "support.h"

// C99 has no static assertion, but it refuses an array of a negative size.
#define HOLDS(name, condition) typedef char name[(condition) ? 1 : -1]
#define VALUE(name, value) HOLDS(value_of_##name, BARELOG_##name == (value))

// The compiler refuses to return a pointer to another type. The last line takes the semicolon.
#define FIELD(owner, name, type, offset)                                             \
    HOLDS(place_of_##owner##_##name, offsetof(barelog_##owner, name) == (offset));   \
    type *type_of_##owner##_##name(barelog_##owner *it) {                            \
        return &it->name;                                                            \
    }                                                                                \
    typedef int end_of_##owner##_##name

// It is not static, so that the library must have the symbol.
#define FUNCTION(result, name, ...) result (*pinned_##name)(__VA_ARGS__) = barelog_##name

VALUE(OPEN_UPGRADE, 4);
VALUE(OPEN_ENCRYPTED, 8);
VALUE(KEY_LENGTH, 32);
VALUE(BACKEND_PASSTHROUGH, 3);
VALUE(COMPRESSION_NONE, 0);
VALUE(COMPRESSION_LZ4, 1);
VALUE(COMPRESSION_ZSTD, 2);
VALUE(READ_REVERSE, 4);
VALUE(READ_THROUGH_RESTARTS, 8);
VALUE(KEY, -25);

typedef uint8_t key_bytes[32];
FIELD(options, lock_timeout_us, uint64_t, 112);
FIELD(options, key, key_bytes, 120);
FIELD(info, dead, uint64_t, 64);
FIELD(info, wal, uint64_t, 72);
FIELD(info, superblocks, uint64_t, 80);
FIELD(info, can_upgrade, uint64_t, 88);
FIELD(info, encrypted, uint64_t, 96);
FIELD(partition_info, size, uint64_t, 0);
FIELD(partition_info, bytes, uint64_t, 8);
FIELD(partition_info, original_bytes, uint64_t, 16);
FIELD(partition_info, compression, uint64_t, 24);
FIELD(recovery, beside_owner, uint64_t, 64);
FIELD(metrics, packed_bytes, uint64_t, 248);
FIELD(metrics, compacted_bytes, uint64_t, 256);

// These two do not say their own size, so they can never grow.
FIELD(device_slice, name, const char *, 0);
FIELD(device_slice, start, uint64_t, 8);
FIELD(device_slice, length, uint64_t, 16);
HOLDS(size_of_device_slice, sizeof(barelog_device_slice) == 24);
FIELD(device_slices, items, const barelog_device_slice *, 0);
FIELD(device_slices, count, size_t, 8);
HOLDS(size_of_device_slices, sizeof(barelog_device_slices) == 16);

FUNCTION(barelog_status, store_in_memory, const barelog_options *, barelog_store **);
FUNCTION(barelog_status, store_rekey, const char *, const uint8_t *, const barelog_options *);
FUNCTION(barelog_status, store_grow, const barelog_store *, uint64_t, barelog_token **);
FUNCTION(barelog_status, store_compact, const barelog_store *, barelog_token **);
FUNCTION(barelog_status, partition_wait_durable, const barelog_partition *, uint64_t, uint64_t);
FUNCTION(barelog_status, batch_set_compression, barelog_batch *, barelog_writer *, uint64_t);
FUNCTION(barelog_status, token_clone, const barelog_token *, barelog_token **);
FUNCTION(barelog_status, store_partition_info,
         const barelog_store *, const char *, barelog_partition_info *);
FUNCTION(barelog_status, store_backup_since, const barelog_store *, const char *, const char *);
FUNCTION(barelog_status, store_restore_chain,
         const char *const *, size_t, const char *, const barelog_options *);
FUNCTION(barelog_status, store_verify, const char *, const barelog_options *, barelog_entries **);
FUNCTION(barelog_status, store_dump, const char *, const barelog_options *, barelog_entries **);
FUNCTION(barelog_status, device_create_slices,
         const char *, const char *const *, size_t, uint64_t, uint64_t, const barelog_options *);
FUNCTION(barelog_status, device_list_slices,
         const char *, const barelog_options *, barelog_device_slices **);
FUNCTION(void, device_slices_free, barelog_device_slices *);
FUNCTION(barelog_status, device_remove_slice, const char *, const char *, const barelog_options *);
FUNCTION(barelog_status, device_remove_all_slices, const char *, const barelog_options *);

int main(void) {
    struct rig rig = set_up("store");
    OK(barelog_batch_set_compression(rig.batch, rig.writer, BARELOG_COMPRESSION_LZ4));
    OK(apply(rig));
    STORED(barelog_writer_append(rig.writer, "a", 1, &last_token));
    STORED(barelog_writer_append(rig.writer, "b", 1, &last_token));
    OK(barelog_partition_wait_durable(rig.log, 1, BARELOG_FOREVER));

    barelog_token *clone;
    OK(barelog_token_clone(last_token, &clone));
    OK(barelog_token_wait(clone, 0));
    barelog_token_free(clone);

    barelog_partition_info log = {.size = sizeof log};
    barelog_info info = {.size = sizeof info};
    OK(barelog_store_partition_info(rig.store, "log", &log));
    OK(barelog_store_info(rig.store, &info));
    CHECK(log.compression == BARELOG_COMPRESSION_LZ4 && info.wal > 0 && !info.encrypted);

    barelog_reader *reader;
    STORED(barelog_store_compact(rig.store, &last_token));
    OK(barelog_reader_open(rig.log, BARELOG_UNBOUNDED, BARELOG_UNBOUNDED, BARELOG_READ_REVERSE,
                           &reader));
    CHECK(gives(reader, "1:b 0:a "));
    tear_down(rig);
    return 0;
}
