// Slices are made, used at the same time, listed and removed.

#include "support.h"

#define MIB (1 << 20)

int main(void) {
    FILE *image = fopen("image", "w");
    CHECK(image && fseek(image, 11 * MIB - 1, SEEK_SET) == 0 && fputc(0, image) == 0);
    CHECK(fclose(image) == 0);
    barelog_options options = small_options(), forced = options;
    forced.flags = BARELOG_OPEN_OVERWRITE;
    const char *names[] = {"a", "b", "c", "no good"};
    barelog_device_slices *list;
    FAILS(NOT_FOUND, "no slices", barelog_device_list_slices("image", &options, &list));

    OK(barelog_device_create_slices("image", names, 2, 0, 4 * MIB, &options));
    FAILS(EXISTS, "\"b\"", barelog_device_create_slices("image", names + 1, 1, 0, 0, &options));
    FAILS(INVALID, "overlap", barelog_device_create_slices("image", names + 2, 1, MIB, 0, &options));
    FAILS(FULL, "room", barelog_device_create_slices("image", names + 2, 1, 0, 3 * MIB, &options));
    FAILS(INVALID, "no good", barelog_device_create_slices("image", names + 2, 2, 0, 0, &options));
    OK(barelog_device_list_slices("image", &options, &list));
    CHECK(list->count == 2 && strcmp(list->items[1].name, "b") == 0);
    CHECK(list->items[1].start == 5 * MIB && list->items[1].length == 4 * MIB);
    barelog_device_slices_free(list);

    struct rig a = set_up("slice://a@image"), b = set_up("slice://b@image");
    STORED(barelog_writer_append(a.writer, "in a", 4, &last_token));
    STORED(barelog_writer_append(b.writer, "in b", 4, &last_token));
    CHECK(holds(a.log, "0:in a ") && holds(b.log, "0:in b "));
    FAILS(LOCKED, "image", barelog_device_remove_slice("image", "a", &forced));
    tear_down(a);
    FAILS(EXISTS, "holds a store", barelog_device_remove_slice("image", "a", &options));
    OK(barelog_device_remove_slice("image", "a", &forced));
    tear_down(b);

    barelog_store *store;
    FAILS(NOT_FOUND, "\"a\"", barelog_store_open("slice://a@image", &options, &store));
    FAILS(NOT_A_STORE, "slice://NAME", barelog_store_create("image", &forced, &store));
    OK(barelog_device_remove_all_slices("image", &forced));
    tear_down(set_up("image"));
    return 0;
}
