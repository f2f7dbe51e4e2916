// What the test programs share.

#include <barelog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void require(int holds, const char *file, int line, const char *text) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s\nlast error: %s\n", file, line, text, barelog_last_error());
    exit(1);
}

#define CHECK(condition) require(condition, __FILE__, __LINE__, #condition)
#define OK(call) CHECK((call) == BARELOG_OK)
#define FAILS(status, words, call) \
    CHECK((call) == BARELOG_##status && strstr(barelog_last_error(), words) != NULL)

// For a call that is given `&last_token`.
static barelog_token *last_token;
#define STORED(call)                                         \
    do {                                                     \
        barelog_token_free(last_token);                      \
        OK(call);                                            \
        OK(barelog_token_wait(last_token, BARELOG_FOREVER)); \
    } while (0)

static inline barelog_options small_options(void) {
    return (barelog_options){.size = sizeof(barelog_options),
                             .backend = BARELOG_BACKEND_SYNC,
                             .wal_size = 1 << 20,
                             .memory_budget = 4 << 20};
}

// A new store with one empty partition, "log".
struct rig {
    barelog_store *store;
    barelog_partition *log;
    barelog_writer *writer;
    barelog_batch *batch;
};

static inline struct rig set_up(const char *path) {
    struct rig rig;
    barelog_options options = small_options();
    OK(barelog_store_create(path, &options, &rig.store));
    STORED(barelog_partition_create(rig.store, "log", 0, &rig.log, &last_token));
    OK(barelog_writer_open(rig.log, &rig.writer));
    OK(barelog_batch_create(&rig.batch));
    return rig;
}

// The store goes first, since any order must do.
static inline void tear_down(struct rig rig) {
    barelog_store_free(rig.store);
    barelog_partition_free(rig.log);
    barelog_writer_free(rig.writer);
    barelog_batch_free(rig.batch);
    barelog_token_free(last_token);
    last_token = NULL;
}

// Submits the rig's batch, clears it, and gives the outcome.
static inline barelog_status apply(struct rig rig) {
    barelog_token *token;
    barelog_status status = barelog_batch_submit(rig.batch, rig.store, BARELOG_FOREVER, &token);
    if (status == BARELOG_OK) status = barelog_token_wait(token, BARELOG_FOREVER);
    barelog_token_free(token);
    OK(barelog_batch_clear(rig.batch));
    return status;
}

static inline int equals(barelog_slice bytes, const char *text) {
    return bytes.length == strlen(text) && memcmp(bytes.data, text, bytes.length) == 0;
}

// Reads to the end and frees the reader. `expected` is like "0:a 1:b ".
static inline int gives(barelog_reader *reader, const char *expected) {
    char found[256] = "";
    barelog_record record;
    barelog_status status;
    while ((status = barelog_reader_next(reader, BARELOG_FOREVER, &record)) == BARELOG_OK) {
        size_t used = strlen(found);
        snprintf(found + used, sizeof found - used, "%u:%.*s ", (unsigned)record.offset,
                 (int)record.bytes.length, (const char *)record.bytes.data);
    }
    barelog_reader_free(reader);
    if (strcmp(found, expected) != 0) fprintf(stderr, "found \"%s\"\n", found);
    return status == BARELOG_END && strcmp(found, expected) == 0;
}

// Whether the partition has these records, those in flight included.
static inline int holds(const barelog_partition *partition, const char *expected) {
    barelog_reader *reader;
    OK(barelog_reader_open(partition, BARELOG_UNBOUNDED, BARELOG_UNBOUNDED, BARELOG_READ_IN_FLIGHT,
                           &reader));
    return gives(reader, expected);
}
