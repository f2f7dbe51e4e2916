// An encrypted store that compresses is read, checked, backed up and grown while it is open.

#include "support.h"

static barelog_options with_key(uint8_t key, uint64_t flags) {
    barelog_options options = small_options();
    options.flags = flags | BARELOG_OPEN_ENCRYPTED;
    memset(options.key, key, sizeof options.key);
    return options;
}

static struct rig rig_of(barelog_store *store) {
    struct rig rig = {.store = store};
    OK(barelog_partition_open_or_create(store, "log", &rig.log));
    OK(barelog_writer_open(rig.log, &rig.writer));
    OK(barelog_batch_create(&rig.batch));
    return rig;
}

static void read_beside(struct rig owner) {
    barelog_options options = with_key(1, BARELOG_OPEN_READ_ONLY);
    barelog_store *store;
    barelog_partition *log;
    barelog_reader *reader;
    barelog_entries *entries;
    barelog_recovery recovery = {.size = sizeof recovery};
    OK(barelog_store_open("store", &options, &store));
    OK(barelog_store_recovery(store, &recovery));
    CHECK(recovery.beside_owner);
    OK(barelog_partition_open(store, "log", &log));
    CHECK(barelog_partition_wait_durable(log, 1, 1000) == BARELOG_PENDING);
    STORED(barelog_writer_append(owner.writer, "b", 1, &last_token));
    OK(barelog_partition_wait_durable(log, 1, BARELOG_FOREVER));
    OK(barelog_reader_open(log, 0, BARELOG_UNBOUNDED, BARELOG_READ_REVERSE, &reader));
    CHECK(gives(reader, "1:b 0:a "));
    OK(barelog_reader_open(log, 0, 2, BARELOG_READ_THROUGH_RESTARTS, &reader));
    CHECK(gives(reader, "0:a 1:b "));
    barelog_partition_free(log);
    barelog_store_free(store);

    OK(barelog_store_verify("store", &options, &entries));
    CHECK(entries->count == 0);
    barelog_entries_free(entries);
    OK(barelog_store_dump("store", &options, &entries));
    CHECK(entries->count > 2);
    barelog_entries_free(entries);
}

static void restore_a_chain(void) {
    const char *backups[] = {"second", "first"};
    barelog_options options = with_key(1, 0), without = small_options();
    barelog_store *store;
    FAILS(NOT_FOUND, "first", barelog_store_restore_chain(backups, 1, "copy", &options));
    FAILS(KEY, "missing", barelog_store_restore_chain(backups, 2, "copy", &without));
    OK(barelog_store_restore_chain(backups, 2, "copy", &options));

    barelog_options next = with_key(2, 0);
    OK(barelog_store_rekey("copy", next.key, &options));
    FAILS(KEY, "wrong", barelog_store_open("copy", &options, &store));
    OK(barelog_store_open("copy", &next, &store));
    struct rig rig = rig_of(store);
    CHECK(holds(rig.log, "0:a 1:b "));
    tear_down(rig);
}

static void compress_and_grow_in_memory(void) {
    static const char zeros[1500000];
    barelog_options options = small_options();
    options.max_size = 2 << 20;
    barelog_store *store;
    barelog_token *clone;
    OK(barelog_store_in_memory(&options, &store));
    struct rig rig = rig_of(store);
    OK(barelog_batch_set_compression(rig.batch, rig.writer, BARELOG_COMPRESSION_NONE));
    OK(apply(rig));
    FAILS(TOO_LARGE, "limit", barelog_writer_append(rig.writer, zeros, sizeof zeros, &clone));
    STORED(barelog_store_grow(store, 0, &last_token));
    OK(barelog_batch_set_compression(rig.batch, rig.writer, BARELOG_COMPRESSION_ZSTD));
    OK(apply(rig));
    STORED(barelog_writer_append(rig.writer, zeros, sizeof zeros, &last_token));
    OK(barelog_token_clone(last_token, &clone));
    OK(barelog_token_wait(clone, 0));
    barelog_token_free(clone);

    barelog_partition_info info = {.size = sizeof info};
    OK(barelog_store_partition_info(store, "log", &info));
    CHECK(info.compression == BARELOG_COMPRESSION_ZSTD);
    CHECK(info.original_bytes >= sizeof zeros && info.bytes < sizeof zeros / 10);
    tear_down(rig);
}

int main(void) {
    barelog_options options = with_key(1, 0);
    barelog_store *store;
    barelog_info info = {.size = sizeof info};
    OK(barelog_store_create("store", &options, &store));
    OK(barelog_store_info(store, &info));
    CHECK(info.encrypted);
    struct rig rig = rig_of(store);
    STORED(barelog_writer_append(rig.writer, "a", 1, &last_token));
    OK(barelog_store_backup(store, "first"));
    read_beside(rig);
    OK(barelog_store_backup_since(store, "first", "second"));
    options.lock_timeout_us = 20000;
    FAILS(LOCKED, "store", barelog_store_open("store", &options, &store));
    tear_down(rig);

    restore_a_chain();
    compress_and_grow_in_memory();
    return 0;
}
