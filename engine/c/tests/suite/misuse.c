// Each kind of misuse gets its own error, and the store is afterwards what it was before.

#include "support.h"

static const barelog_slice ONE[] = {{"x", 1}};

static void null_pointers(struct rig rig) {
    // The generated calls take each pointer from the variable of its name.
    barelog_store *store = rig.store, *new_store[1];
    barelog_partition *partition = rig.log, *new_partition[1];
    barelog_writer *writer = rig.writer, *new_writer[1];
    barelog_batch *batch = rig.batch;
    barelog_token *token = last_token, *new_token[1];
    barelog_reader *reader, *new_reader[1];
    barelog_reservation *reservation, *new_reservation[1];
    barelog_records *new_records[1];
    barelog_entries *new_entries[1];
    barelog_options options[] = {small_options()};
    barelog_retention retention[1] = {{sizeof retention, 1, 1}};
    barelog_info info[1] = {{.size = sizeof info}};
    barelog_recovery recovery[1] = {{.size = sizeof recovery}};
    barelog_metrics metrics[1] = {{.size = sizeof metrics}};
    barelog_range range[1];
    barelog_record record[1];
    const barelog_slice *slices = ONE;
    const char *device = "never", *name = "never", *data = "x", *key = "k", *value = "v";
    const char *backup = "never", *names[] = {"never"}, *base = "never", *backups[] = {"never"};
    const uint8_t new_key[BARELOG_KEY_LENGTH] = {1};
    barelog_partition_info partition_info[1] = {{.size = sizeof partition_info}};
    barelog_device_slices *new_slices[1];
    char buffer[1];
    void *memory[1];
    uint64_t offset[1];
    size_t value_length[1];
    int fd[1];
    OK(barelog_reader_open(partition, BARELOG_UNBOUNDED, BARELOG_UNBOUNDED, 0, &reader));
    OK(barelog_writer_reserve(writer, 1, memory, &reservation));

#include "calls_with_null.h"

    *new_token = token;
    FAILS(NULL_POINTER, "`data`",
          barelog_writer_append_many(writer, (barelog_slice[]){{"x", 1}, {NULL, 1}}, 2, new_token));
    CHECK(*new_token == NULL);
    CHECK(gives(reader, "1:b 2:c "));
    barelog_reservation_free(reservation);
    OK(apply(rig));
}

static void bad_options(void) {
    barelog_store *store;
    struct {
        barelog_options known;
        uint64_t added;
    } newer = {small_options(), 1};
    newer.known.size = sizeof newer;
    FAILS(INVALID, "upgrade", barelog_store_create("never", &newer.known, &store));
    const struct {
        barelog_options options;
        const char *words;
    } cases[] = {
        {{.size = 0}, "sizeof"},
        {{.size = 20}, "sizeof"},
        {{.size = UINT64_MAX - 7}, "sizeof"},
        {{.size = sizeof(barelog_options), .flags = 64}, "0x40"},
        {{.size = sizeof(barelog_options), .flags = BARELOG_OPEN_ENCRYPTED}, "`key`"},
        {{.size = sizeof(barelog_options), .key = {1}}, "`key`"},
        {{.size = sizeof(barelog_options), .backend = 9}, "`backend`"},
        {{.size = sizeof(barelog_options), .deallocate = 9}, "`deallocate`"},
        {{.size = sizeof(barelog_options), .memory_budget = 1}, "4 MiB"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        FAILS(INVALID, cases[i].words, barelog_store_create("never", &cases[i].options, &store));

    barelog_options options = small_options();
    FAILS(INVALID, "not a device", barelog_store_open("", NULL, &store));
    FAILS(NOT_FOUND, "never", barelog_store_open("never", &options, &store));
    barelog_options passthrough = {.size = sizeof passthrough, .backend = BARELOG_BACKEND_PASSTHROUGH};
    FAILS(UNSUPPORTED, "/dev/ng0n1", barelog_store_create("never", &passthrough, &store));
    FAILS(LOCKED, "store", barelog_store_open("store", &options, &store));
    FAILS(NOT_A_STORE, "untouched", barelog_store_open_or_create("misuse.c", &options, &store));
}

static void bad_names(struct rig rig) {
    char long_name[257] = {0};
    memset(long_name, 'n', 256);
    barelog_partition *partition;
    barelog_token *token;
    FAILS(INVALID, "empty", barelog_partition_open_or_create(rig.store, "", &partition));
    FAILS(INVALID, "UTF-8", barelog_partition_open_or_create(rig.store, "\xff", &partition));
    FAILS(TOO_LARGE, "255", barelog_partition_open_or_create(rig.store, long_name, &partition));
    FAILS(NOT_FOUND, "other", barelog_partition_open(rig.store, "other", &partition));
    FAILS(EXISTS, "log", barelog_partition_create(rig.store, "log", 9, &partition, &token));
    FAILS(INVALID, "UTF-8", barelog_batch_set_hold(rig.batch, rig.writer, "\xc3", 1));
    OK(barelog_batch_set_position(rig.batch, rig.writer, "", 1));
    FAILS(INVALID, "empty", apply(rig));
}

static void bad_offsets(struct rig rig) {
    barelog_token *token;
    barelog_records *records;
    barelog_reader *reader;
    FAILS(WRONG_OFFSET, "3", barelog_writer_append_at(rig.writer, 2, ONE, 1, &token));
    FAILS(TRIMMED, "1", barelog_partition_fetch(rig.log, 0, 100, &records));
    FAILS(INVALID, "0x40", barelog_reader_open(rig.log, 1, 2, 64, &reader));
    FAILS(INVALID, "no other", barelog_reader_open(rig.log, 1, 2, BARELOG_READ_REVERSE | BARELOG_READ_FOLLOW, &reader));
    FAILS(INVALID, "`compression`", barelog_batch_set_compression(rig.batch, rig.writer, 9));

    // The good change before each bad one must not be stored either.
    OK(barelog_batch_append(rig.batch, rig.writer, "x", 1));
    OK(barelog_batch_expect(rig.batch, rig.writer, 9));
    FAILS(WRONG_OFFSET, "9", apply(rig));
    OK(barelog_batch_append(rig.batch, rig.writer, "x", 1));
    OK(barelog_batch_set_position(rig.batch, rig.writer, "consumer", 9));
    FAILS(OUT_OF_RANGE, "9", apply(rig));
    OK(barelog_batch_append(rig.batch, rig.writer, "x", 1));
    OK(barelog_batch_set_hold(rig.batch, rig.writer, "hold", 0));
    FAILS(TRIMMED, "0", apply(rig));
}

static void what_can_never_fit(struct rig rig) {
    barelog_token *token;
    barelog_reservation *reservation;
    void *memory;
    FAILS(TOO_LARGE, "limit", barelog_writer_append(rig.writer, "x", SIZE_MAX, &token));
    FAILS(TOO_LARGE, "limit", barelog_writer_append_many(rig.writer, ONE, SIZE_MAX, &token));
    FAILS(TOO_LARGE, "limit", barelog_writer_reserve(rig.writer, SIZE_MAX, &memory, &reservation));

    // Three MiB are more than half of the memory budget.
    void *mebibyte = calloc(1, 1 << 20);
    for (int i = 0; i < 3; i++) OK(barelog_batch_append(rig.batch, rig.writer, mebibyte, 1 << 20));
    free(mebibyte);
    FAILS(TOO_LARGE, "limit", apply(rig));

    OK(barelog_writer_reserve(rig.writer, 8, &memory, &reservation));
    FAILS(INVALID, "reserved", barelog_writer_commit(rig.writer, reservation, 9, &token));
    barelog_reservation_free(reservation);
}

static void stale_handles(struct rig rig) {
    struct rig other = set_up("other");
    barelog_token *token;
    barelog_partition *partition;
    barelog_reservation *reservation;
    barelog_range range;
    void *memory;
    OK(barelog_batch_append(rig.batch, other.writer, "x", 1));
    FAILS(STALE_HANDLE, "another", apply(rig));
    FAILS(INVALID, "install", barelog_install_commit(rig.writer, &partition, &token));

    // Large enough to lie in the memory of the store that it is from.
    OK(barelog_writer_reserve(other.writer, 100000, &memory, &reservation));
    memset(memory, 0, 100000);
    STORED(barelog_writer_commit(other.writer, reservation, 100000, &last_token));
    FAILS(STALE_HANDLE, "committed", barelog_writer_commit(other.writer, reservation, 0, &token));
    barelog_reservation_free(reservation);

    OK(barelog_batch_delete(other.batch, other.writer));
    OK(apply(other));
    OK(barelog_partition_open_or_create(other.store, "log", &partition));
    FAILS(STALE_HANDLE, "deleted", barelog_writer_append(other.writer, "x", 1, &token));
    FAILS(STALE_HANDLE, "deleted", barelog_partition_offsets(other.log, &range));
    CHECK(holds(partition, ""));

    OK(barelog_store_close(other.store));
    FAILS(CLOSED, "closed", barelog_partition_offsets(partition, &range));
    FAILS(CLOSED, "closed", barelog_writer_append(other.writer, "x", 1, &token));
    barelog_partition_free(partition);
    tear_down(other);
}

static size_t count(barelog_entries *entries) {
    size_t count = entries->count;
    barelog_entries_free(entries);
    return count;
}

int main(void) {
    struct rig rig = set_up("store");
    const barelog_slice three[] = {{"a", 1}, {"b", 1}, {"c", 1}};
    STORED(barelog_writer_append_many(rig.writer, three, 3, &last_token));
    OK(barelog_batch_trim(rig.batch, rig.writer, 1));
    OK(apply(rig));

    null_pointers(rig);
    bad_names(rig);
    bad_offsets(rig);
    what_can_never_fit(rig);
    stale_handles(rig);
    bad_options();

    // The writer still works, and whatever had been admitted is durable once this is.
    STORED(barelog_writer_append(rig.writer, "d", 1, &last_token));
    CHECK(holds(rig.log, "1:b 2:c 3:d "));
    barelog_entries *entries;
    barelog_retention retention = {.size = sizeof retention};
    CHECK(barelog_store_partitions(rig.store, &entries) == BARELOG_OK && count(entries) == 1);
    CHECK(barelog_partition_all_metadata(rig.log, &entries) == BARELOG_OK && count(entries) == 0);
    CHECK(barelog_partition_positions(rig.log, &entries) == BARELOG_OK && count(entries) == 0);
    CHECK(barelog_partition_holds(rig.log, &entries) == BARELOG_OK && count(entries) == 0);
    OK(barelog_partition_retention(rig.log, &retention));
    CHECK(retention.max_age_us == 0 && retention.max_bytes == 0);
    CHECK(fopen("never", "r") == NULL);
    tear_down(rig);
    return 0;
}
