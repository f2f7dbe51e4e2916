// Preloaded, this models a drive that does not keep what it is given.
//
// FAULT=lose       every seventh write has no effect
// FAULT=misdirect  every seventh write lands 64 KiB earlier
// FAULT=fail       every seventh write fails
// FAULT=wrap       the drive has 16 MiB, and claims more
// FAULT=cache      no write of the process that is to be killed has any effect

#define _GNU_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int is_writer;
static atomic_uint writes;

// glibc passes a constructor the program's arguments.
__attribute__((constructor)) static void look(int count, char **arguments) {
    while (count-- > 0) is_writer |= strncmp(arguments[count], "--writer", 8) == 0;
}

static int is(const char *fault) { return strcmp(getenv("FAULT"), fault) == 0; }

static off_t wrapped(off_t at) { return is("wrap") ? at % (16 << 20) : at; }

ssize_t pwritev2(int file, const struct iovec *parts, int count, off_t at, int flags) {
    int is_struck = ++writes % 7 == 0;
    if ((is("lose") && is_struck) || (is("cache") && is_writer)) {
        ssize_t length = 0;
        while (count-- > 0) length += parts[count].iov_len;
        return length;
    }
    if (is("fail") && is_struck) {
        errno = EIO;
        return -1;
    }
    if (is("misdirect") && is_struck && at >= 64 << 10) at -= 64 << 10;
    return syscall(SYS_pwritev2, file, parts, count, wrapped(at), 0, flags);
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t at) {
    return pwritev2(file, &(struct iovec){(void *)bytes, length}, 1, at, 0);
}

ssize_t pread(int file, void *bytes, size_t length, off_t at) {
    return syscall(SYS_pread64, file, bytes, length, wrapped(at));
}
