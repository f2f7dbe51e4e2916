// A compaction shortens a file, and keeps its records.

#include "support.h"

static barelog_info info_of(const barelog_store *store) {
    barelog_info info = {.size = sizeof info};
    OK(barelog_store_info(store, &info));
    CHECK(info.superblocks + info.wal + info.used + info.dead + info.unused == info.store_size);
    return info;
}

int main(void) {
    static const char large[500000];
    struct rig rig = set_up("store");
    for (int count = 0; count < 20; count++) {
        STORED(barelog_writer_append(rig.writer, large, sizeof large, &last_token));
    }
    STORED(barelog_writer_append(rig.writer, "last", 4, &last_token));
    OK(barelog_batch_trim(rig.batch, rig.writer, 20));
    OK(apply(rig));
    CHECK(info_of(rig.store).store_size > 10000000);

    STORED(barelog_store_compact(rig.store, &last_token));
    CHECK(info_of(rig.store).store_size < 2000000);
    CHECK(holds(rig.log, "20:last "));
    tear_down(rig);

    barelog_store *store;
    barelog_options options = small_options();
    options.flags = BARELOG_OPEN_UPGRADE;
    OK(barelog_store_open("store", &options, &store));
    CHECK(!info_of(store).can_upgrade);
    barelog_store_free(store);
    return 0;
}
