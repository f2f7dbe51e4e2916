// A host that closes standard streams, and goes on logging to them from another thread.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

// A bit for each of the descriptors 0 to 2 that is closed.
static int closed;
static int stop;

// Eight bytes, so that an eventfd would take them too. Returns whether any descriptor did.
static int log_a_line(void) {
    int taken = 0;
    for (int fd = 0; fd <= 2; fd++) {
        if (closed >> fd & 1) taken |= write(fd, "logging\n", 8) >= 0 || errno != EBADF;
    }
    return taken;
}

static void *keep_logging(void *unused) {
    while (!__atomic_load_n(&stop, __ATOMIC_SEQ_CST)) CHECK(!log_a_line());
    return unused;
}

static void close_streams(void) {
    for (int fd = 0; fd <= 2; fd++) {
        if (closed >> fd & 1) close(fd);
    }
}

static void run_host(uint32_t backend) {
    char path[32], backup[32];
    snprintf(path, sizeof path, "store-%d-%u", closed, (unsigned)backend);
    snprintf(backup, sizeof backup, "backup-%d-%u", closed, (unsigned)backend);
    stderr = fdopen(fcntl(2, F_DUPFD, 3), "w");
    close_streams();
    pthread_t logger;
    CHECK(pthread_create(&logger, NULL, keep_logging, NULL) == 0);

    barelog_options options = small_options();
    options.backend = backend;
    struct rig rig = {0};
    OK(barelog_store_create(path, &options, &rig.store));
    STORED(barelog_partition_create(rig.store, "log", 0, &rig.log, &last_token));
    OK(barelog_writer_open(rig.log, &rig.writer));
    STORED(barelog_writer_append(rig.writer, "a", 1, &last_token));
    int event;
    OK(barelog_store_eventfd(rig.store, &event));
    CHECK(event > 2);
    close_streams();
    OK(barelog_store_backup(rig.store, backup));
    CHECK(!log_a_line());
    tear_down(rig);

    close_streams();
    rig = (struct rig){0};
    OK(barelog_store_open(path, &options, &rig.store));
    CHECK(!log_a_line());
    OK(barelog_partition_open(rig.store, "log", &rig.log));
    CHECK(holds(rig.log, "0:a "));
    __atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
    CHECK(pthread_join(logger, NULL) == 0);

    // The host can still put a file of its own on a stream, and keeps it past the close.
    CHECK(dup2(fileno(stderr), 2) == 2);
    tear_down(rig);
    CHECK(write(2, "", 0) == 0);
}

int main(void) {
    for (closed = 7; closed > 0; closed--) {
        for (int sync = 0; sync <= 1; sync++) {
            pid_t host = fork();
            if (host == 0) {
                run_host(sync ? BARELOG_BACKEND_SYNC : 0);
                exit(0);
            }
            int status;
            CHECK(waitpid(host, &status, 0) == host && status == 0);
        }
    }
    return 0;
}
