// Preloaded, this makes statx report the direct I/O alignment that ZFS 2.3.2 does by default.

#define _GNU_SOURCE
#include <linux/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *found) {
    int result = syscall(SYS_statx, folder, path, flags, mask, found);
    if (result == 0 && mask & STATX_DIOALIGN) {
        found->stx_mask |= STATX_DIOALIGN;
        found->stx_dio_mem_align = 4096;
        found->stx_dio_offset_align = 128 << 10;
    }
    return result;
}
