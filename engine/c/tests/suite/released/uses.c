// Each function, used as it is meant to be.

#include "support.h"

static const barelog_slice TWO[] = {{"x", 1}, {"yz", 2}};

static void every_kind_of_append_is_read_back_after_a_reopen(void) {
    struct rig rig = set_up("appends");
    barelog_range range;
    STORED(barelog_writer_append(rig.writer, NULL, 0, &last_token));
    STORED(barelog_writer_append_many(rig.writer, TWO, 2, &last_token));
    OK(barelog_token_offsets(last_token, &range));
    CHECK(range.first == 1 && range.end == 3);
    OK(barelog_token_wait(last_token, 0));
    OK(barelog_token_wait(last_token, 1));
    STORED(barelog_writer_append_at(rig.writer, 3, TWO, 1, &last_token));
    STORED(barelog_writer_append_vectored(rig.writer, TWO, 2, &last_token));

    void *memory;
    barelog_reservation *reservation;
    OK(barelog_writer_reserve(rig.writer, 100, &memory, &reservation));
    CHECK((uintptr_t)memory % 64 == 0);
    memset(memory, 'r', 100);
    STORED(barelog_writer_commit(rig.writer, reservation, 2, &last_token));
    barelog_reservation_free(reservation);

    uint64_t next, resumed;
    OK(barelog_partition_next_offset(rig.log, &next));
    OK(barelog_writer_resume(rig.writer, &resumed));
    CHECK(next == 6 && resumed == 6);
    STORED(barelog_store_checkpoint(rig.store, &last_token));
    barelog_metrics metrics = {.size = sizeof metrics};
    OK(barelog_store_metrics(rig.store, &metrics));
    CHECK(metrics.appended_records == 6 && metrics.appended_bytes == 9 && metrics.checkpoints > 0);
    CHECK(metrics.commit_p50_us > 0 && metrics.space_records > 0);
    tear_down(rig);

    barelog_options options = small_options();
    options.flags = BARELOG_OPEN_READ_ONLY;
    barelog_store *store;
    barelog_partition *log;
    barelog_entries *notes;
    barelog_recovery recovery = {.size = sizeof recovery};
    barelog_info info = {.size = sizeof info};
    OK(barelog_store_open("appends", &options, &store));
    OK(barelog_store_recovery(store, &recovery));
    OK(barelog_store_info(store, &info));
    OK(barelog_store_notes(store, &notes));
    CHECK(recovery.clean && info.wal_size == 1 << 20 && info.used > 0);
    for (size_t i = 0; i < notes->count; i++) CHECK(strstr(notes->items[i].name, "cut") == NULL);
    barelog_entries_free(notes);
    FAILS(READ_ONLY, "read-only", barelog_partition_create(store, "new", 0, &log, &last_token));
    OK(barelog_partition_open(store, "log", &log));
    CHECK(holds(log, "0: 1:x 2:yz 3:x 4:xyz 5:rr "));
    barelog_partition_free(log);
    barelog_store_free(store);
}

static void records_are_found_by_offset_and_by_time(void) {
    struct rig rig = set_up("reads");
    const uint64_t time = UINT64_C(4000000000000000);
    for (int i = 0; i < 4; i++) {
        OK(barelog_batch_timestamp(rig.batch, time + 10 * (uint64_t)i));
        OK(barelog_batch_append(rig.batch, rig.writer, &"abcd"[i], 1));
        OK(apply(rig));
    }
    barelog_reader *reader;
    OK(barelog_reader_open(rig.log, 1, 3, 0, &reader));
    CHECK(gives(reader, "1:b 2:c "));
    OK(barelog_reader_open_since(rig.log, time + 11, 0, &reader));
    CHECK(gives(reader, "2:c 3:d "));
    uint64_t offset;
    OK(barelog_partition_offset_at(rig.log, time + 10, &offset));
    CHECK(offset == 1);
    OK(barelog_partition_offset_at(rig.log, UINT64_MAX, &offset));
    CHECK(offset == 4);

    barelog_record record;
    OK(barelog_reader_open(rig.log, 4, BARELOG_UNBOUNDED, BARELOG_READ_FOLLOW, &reader));
    CHECK(barelog_reader_next(reader, 0, &record) == BARELOG_PENDING);
    CHECK(barelog_reader_next(reader, 1000, &record) == BARELOG_PENDING);
    barelog_token *token;
    OK(barelog_writer_append(rig.writer, "e", 1, &token));
    barelog_token_free(token);
    OK(barelog_reader_next(reader, BARELOG_FOREVER - 1, &record));

    barelog_records *one, *two;
    OK(barelog_partition_fetch(rig.log, 0, 0, &one));
    OK(barelog_partition_fetch(rig.log, 1, 2, &two));
    // What was handed out outlasts the store.
    OK(barelog_store_close(rig.store));
    tear_down(rig);
    CHECK(record.offset == 4 && equals(record.bytes, "e"));
    CHECK(one->count == 1 && equals(one->items[0].bytes, "a"));
    CHECK(two->count == 2 && two->items[1].time_us == time + 20);
    CHECK(equals(two->items[1].bytes, "c"));
    barelog_records_free(one);
    barelog_records_free(two);
    barelog_reader_free(reader);
}

static void batch_replaces_a_suffix_and_drops_a_prefix(void) {
    struct rig rig = set_up("batches");
    barelog_range range;
    STORED(barelog_writer_append_many(rig.writer, TWO, 2, &last_token));
    STORED(barelog_writer_append_many(rig.writer, TWO, 2, &last_token));
    OK(barelog_batch_expect(rig.batch, rig.writer, 4));
    OK(barelog_batch_truncate(rig.batch, rig.writer, 2));
    OK(barelog_batch_append(rig.batch, rig.writer, "new", 3));
    OK(barelog_batch_trim(rig.batch, rig.writer, 1));
    STORED(barelog_batch_submit(rig.batch, rig.store, 60000000, &last_token));
    OK(barelog_batch_offsets(rig.batch, rig.writer, &range));
    CHECK(range.first == 2 && range.end == 3 && holds(rig.log, "1:yz 2:new "));

    OK(barelog_batch_clear(rig.batch));
    OK(barelog_batch_purge(rig.batch, rig.writer));
    OK(apply(rig));
    OK(barelog_partition_offsets(rig.log, &range));
    CHECK(range.first == 3 && range.end == 3);
    tear_down(rig);
}

// Whether a listing is this one entry, or empty if there is no name.
static int lists(barelog_status (*list)(const barelog_partition *, barelog_entries **),
                 const barelog_partition *partition, const char *name, const char *value,
                 uint64_t offset) {
    barelog_entries *entries;
    OK(list(partition, &entries));
    const barelog_entry *entry = entries->items;
    int same = name == NULL ? entries->count == 0
                            : entries->count == 1 && strcmp(entry->name, name) == 0 &&
                                  entry->name_length == strlen(name) &&
                                  equals(entry->value, value) && entry->offset == offset;
    barelog_entries_free(entries);
    return same;
}

static void metadata_positions_holds_and_retention_are_kept_apart(void) {
    struct rig rig = set_up("state");
    STORED(barelog_writer_append_many(rig.writer, TWO, 2, &last_token));
    barelog_retention policy = {sizeof policy, UINT64_C(3600000000), 1 << 30};
    OK(barelog_batch_set_metadata(rig.batch, rig.writer, "k", 1, "term", 4));
    OK(barelog_batch_set_position(rig.batch, rig.writer, "k", 2));
    OK(barelog_batch_set_hold(rig.batch, rig.writer, "k", 1));
    OK(barelog_batch_set_retention(rig.batch, rig.writer, &policy));
    OK(apply(rig));

    char value[4];
    size_t length;
    uint64_t offset;
    barelog_retention found = {.size = sizeof found};
    FAILS(TOO_LARGE, "buffer", barelog_partition_metadata(rig.log, "k", 1, NULL, 0, &length));
    OK(barelog_partition_metadata(rig.log, "k", 1, value, length, &length));
    OK(barelog_partition_position(rig.log, "k", &offset));
    OK(barelog_partition_retention(rig.log, &found));
    CHECK(equals((barelog_slice){value, length}, "term") && offset == 2);
    CHECK(memcmp(&found, &policy, sizeof found) == 0);
    CHECK(lists(barelog_partition_all_metadata, rig.log, "k", "term", 0));
    CHECK(lists(barelog_partition_positions, rig.log, "k", "", 2));
    CHECK(lists(barelog_partition_holds, rig.log, "k", "", 1));

    OK(barelog_batch_remove_metadata(rig.batch, rig.writer, "k", 1));
    OK(barelog_batch_remove_position(rig.batch, rig.writer, "k"));
    OK(barelog_batch_remove_hold(rig.batch, rig.writer, "k"));
    OK(apply(rig));
    FAILS(NOT_FOUND, "\"k\"", barelog_partition_metadata(rig.log, "k", 1, value, 4, &length));
    FAILS(NOT_FOUND, "\"k\"", barelog_partition_position(rig.log, "k", &offset));
    CHECK(lists(barelog_partition_holds, rig.log, NULL, "", 0));
    tear_down(rig);
}

static void install_is_unseen_until_its_commit(void) {
    struct rig rig = set_up("installs");
    barelog_writer *staged;
    barelog_partition *replaced;
    barelog_entries *partitions;
    STORED(barelog_writer_append(rig.writer, "old", 3, &last_token));
    OK(barelog_install_begin(rig.writer, 50, &staged));
    STORED(barelog_writer_append(staged, "discarded", 9, &last_token));
    barelog_writer_free(staged);

    OK(barelog_install_begin(rig.writer, 70, &staged));
    STORED(barelog_writer_append(staged, "new", 3, &last_token));
    CHECK(holds(rig.log, "0:old "));
    STORED(barelog_install_commit(staged, &replaced, &last_token));
    CHECK(holds(replaced, "70:new "));
    barelog_token *token;
    FAILS(STALE_HANDLE, "handle", barelog_writer_append(staged, "x", 1, &token));
    FAILS(STALE_HANDLE, "handle", barelog_writer_append(rig.writer, "x", 1, &token));
    OK(barelog_store_partitions(rig.store, &partitions));
    CHECK(partitions->count == 1 && strcmp(partitions->items[0].name, "log") == 0);
    barelog_entries_free(partitions);
    barelog_partition_free(replaced);
    barelog_writer_free(staged);
    tear_down(rig);
}

static void busy_store_refuses_at_the_timeout_and_takes_the_retry(void) {
    struct rig rig = set_up("busy");
    // It holds most of the memory for writes.
    enum { LENGTH = 1500000 };
    barelog_reservation *held;
    void *memory, *record = calloc(1, LENGTH);
    OK(barelog_writer_reserve(rig.writer, LENGTH, &memory, &held));
    // What it waits for is memory, or space if the new file is still growing.
    OK(barelog_batch_append(rig.batch, rig.writer, record, LENGTH));
    for (uint64_t timeout = 0; timeout <= 1000; timeout += 1000) {
        barelog_token *token;
        OK(barelog_writer_set_timeout(rig.writer, timeout));
        FAILS(BUSY, "waiting for", barelog_writer_append(rig.writer, record, LENGTH, &token));
        FAILS(BUSY, "waiting for", barelog_batch_submit(rig.batch, rig.store, timeout, &token));
    }
    barelog_reservation_free(held);
    free(record);
    OK(apply(rig));
    barelog_range range;
    OK(barelog_partition_offsets(rig.log, &range));
    CHECK(range.end == 1);
    tear_down(rig);
}

// Flips a byte wherever the file has this text.
static void spoil(const char *path, const char *text) {
    static char bytes[4 << 20];
    FILE *file = fopen(path, "r+");
    size_t length = fread(bytes, 1, sizeof bytes, file);
    for (size_t at = 0; at + strlen(text) <= length; at++) {
        if (bytes[at] != text[0] || memcmp(bytes + at, text, strlen(text)) != 0) continue;
        CHECK(fseek(file, (long)at, SEEK_SET) == 0 && fputc(~text[0], file) != EOF);
    }
    CHECK(fclose(file) == 0);
}

static void scrub_finds_damage_and_a_backup_brings_the_record_back(void) {
    struct rig rig = set_up("spoiled");
    barelog_entries *damage;
    STORED(barelog_writer_append(rig.writer, "precious", 8, &last_token));
    OK(barelog_store_backup(rig.store, "backup"));
    FAILS(EXISTS, "untouched", barelog_store_backup(rig.store, "uses.c"));
    FAILS(NOT_FOUND, "scrub", barelog_store_damage(rig.store, &damage));
    spoil("spoiled", "precious");
    OK(barelog_store_scrub(rig.store));
    OK(barelog_store_damage(rig.store, &damage));
    CHECK(damage->count == 1 && strstr(damage->items[0].name, "log") != NULL);
    barelog_entries_free(damage);
    tear_down(rig);

    barelog_options options = small_options();
    barelog_store *store;
    barelog_partition *log;
    FAILS(EXISTS, "untouched", barelog_store_restore("backup", "spoiled", &options));
    options.flags = BARELOG_OPEN_OVERWRITE;
    OK(barelog_store_restore("backup", "spoiled", &options));
    options.flags = 0;
    OK(barelog_store_open("spoiled", &options, &store));
    OK(barelog_partition_open(store, "log", &log));
    CHECK(holds(log, "0:precious "));
    barelog_partition_free(log);
    barelog_store_free(store);
}

static void structs_of_older_and_newer_releases_work(void) {
    struct {
        barelog_options known;
        uint64_t added;
    } newer = {small_options(), 0};
    newer.known.size = sizeof newer;
    barelog_store *store;
    OK(barelog_store_create("versions", &newer.known, &store));
    barelog_store_free(store);

    // On the heap, where valgrind sees a step past the end.
    barelog_options small = small_options();
    small.size = offsetof(barelog_options, timeout_us);
    void *older = memcpy(malloc(small.size), &small, small.size);
    OK(barelog_store_open("versions", older, &store));
    OK(barelog_store_info(store, older));
    CHECK(((uint64_t *)older)[0] == small.size && ((uint64_t *)older)[2] >= 4096);
    free(older);

    struct {
        barelog_info known;
        uint64_t added;
    } info = {{.size = sizeof info}, 7};
    OK(barelog_store_info(store, &info.known));
    CHECK(info.known.wal_size == 1 << 20 && info.added == 0);
    barelog_store_free(store);
}

int main(void) {
    CHECK(strchr(barelog_version(), '.') != NULL && strcmp(barelog_last_error(), "") == 0);
    every_kind_of_append_is_read_back_after_a_reopen();
    records_are_found_by_offset_and_by_time();
    batch_replaces_a_suffix_and_drops_a_prefix();
    metadata_positions_holds_and_retention_are_kept_apart();
    install_is_unseen_until_its_commit();
    busy_store_refuses_at_the_timeout_and_takes_the_retry();
    scrub_finds_damage_and_a_backup_brings_the_record_back();
    structs_of_older_and_newer_releases_work();
    return 0;
}
