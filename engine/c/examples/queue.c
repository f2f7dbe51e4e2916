// A durable work queue: the core of a broker.
//
//   cc queue.c $(pkg-config --cflags --libs barelog) -o queue
//   ./queue put jobs.barelog < lines.txt    # prints how many are durable
//   ./queue take jobs.barelog alice 10      # the next 10 that alice has not seen
//
// `put` keeps many appends in flight from one thread, with the eventfd in a poll loop. `take` reads
// from a consumer's position, and drops what all consumers have seen.

#define _POSIX_C_SOURCE 200809L

#include <barelog.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_IN_FLIGHT = 256 };

// To exit is safe at any moment: the next open recovers all that was acknowledged.
static void fail(const char *cause) {
    fprintf(stderr, "queue: %s\n", cause);
    exit(1);
}

static barelog_status check(barelog_status status) {
    if (status < 0) fail(barelog_last_error());
    return status;
}

// The tokens that have not resolved, as a ring.
struct window {
    barelog_token *tokens[MOST_IN_FLIGHT];
    uint64_t sent, durable;
    int eventfd;
};

// Sleeps until the store has news, and retires the tokens that have resolved.
static void await_news(struct window *window) {
    // A server would have its sockets in this set too.
    struct pollfd events = {.fd = window->eventfd, .events = POLLIN};
    uint64_t count;
    if (poll(&events, 1, -1) < 0 || read(window->eventfd, &count, sizeof count) < 0)
        fail("cannot wait for the store");

    // A partition's tokens resolve in order, so only the oldest needs a look.
    for (; window->durable < window->sent; window->durable++) {
        barelog_token *oldest = window->tokens[window->durable % MOST_IN_FLIGHT];
        if (check(barelog_token_wait(oldest, 0)) == BARELOG_PENDING) break;
        barelog_token_free(oldest);
    }
}

static void put(const barelog_store *store, barelog_writer *writer) {
    struct window window = {.sent = 0};
    check(barelog_store_eventfd(store, &window.eventfd));
    check(barelog_writer_set_timeout(writer, 0));

    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0; window.sent++) {
        if (line[length - 1] == '\n') length--;
        while (window.sent - window.durable == MOST_IN_FLIGHT) await_news(&window);
        barelog_token **token = &window.tokens[window.sent % MOST_IN_FLIGHT];
        for (;; await_news(&window)) {
            barelog_status status = barelog_writer_append(writer, line, (size_t)length, token);
            if (status != BARELOG_BUSY && check(status) == BARELOG_OK) break;
        }
    }
    free(line);
    while (window.durable < window.sent) await_news(&window);
    printf("%" PRIu64 " are durable\n", window.durable);
    if (ferror(stdin)) fail("cannot read the rest of the input");
}

static void take(const barelog_store *store, const barelog_partition *jobs, barelog_writer *writer,
                 const char *consumer, uint64_t count) {
    // A new consumer starts at the first job that is kept.
    barelog_range kept;
    check(barelog_partition_offsets(jobs, &kept));
    uint64_t position = kept.first;
    barelog_status status = barelog_partition_position(jobs, consumer, &position);
    if (status != BARELOG_NOT_FOUND) check(status);

    barelog_reader *reader;
    barelog_record job;
    check(barelog_reader_open(jobs, position, BARELOG_UNBOUNDED, 0, &reader));
    while (count-- > 0 && check(barelog_reader_next(reader, BARELOG_FOREVER, &job)) == BARELOG_OK) {
        fwrite(job.bytes.data, 1, job.bytes.length, stdout);
        putchar('\n');
        position = job.offset + 1;
    }
    barelog_reader_free(reader);
    // The position moves only once the jobs are delivered: a crash repeats some, and loses none.
    if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the jobs");

    uint64_t slowest = position;
    barelog_entries *consumers;
    check(barelog_partition_positions(jobs, &consumers));
    for (size_t i = 0; i < consumers->count; i++) {
        const barelog_entry *other = &consumers->items[i];
        if (strcmp(other->name, consumer) != 0 && other->offset < slowest) slowest = other->offset;
    }
    barelog_entries_free(consumers);

    barelog_batch *batch;
    barelog_token *token;
    check(barelog_batch_create(&batch));
    check(barelog_batch_set_position(batch, writer, consumer, position));
    check(barelog_batch_trim(batch, writer, slowest));
    check(barelog_batch_submit(batch, store, BARELOG_FOREVER, &token));
    check(barelog_token_wait(token, BARELOG_FOREVER));
    barelog_token_free(token);
    barelog_batch_free(batch);
}

int main(int argc, char **argv) {
    int putting = argc == 3 && strcmp(argv[1], "put") == 0;
    int taking = argc == 5 && strcmp(argv[1], "take") == 0 && argv[4][0] != '\0' &&
                 argv[4][strspn(argv[4], "0123456789")] == '\0';
    if (!putting && !taking) fail("usage: queue put STORE | queue take STORE CONSUMER COUNT");

    // Leave `backend` out to get io_uring. This back end also runs under valgrind.
    barelog_options options = {.size = sizeof options, .backend = BARELOG_BACKEND_SYNC, .wal_size = 1 << 20};
    barelog_store *store;
    barelog_partition *jobs;
    barelog_writer *writer;
    check((putting ? barelog_store_open_or_create : barelog_store_open)(argv[2], &options, &store));
    check(barelog_partition_open_or_create(store, "jobs", &jobs));
    check(barelog_writer_open(jobs, &writer));

    if (putting)
        put(store, writer);
    else
        take(store, jobs, writer, argv[3], strtoull(argv[4], NULL, 10));

    check(barelog_store_close(store));
    barelog_writer_free(writer);
    barelog_partition_free(jobs);
    barelog_store_free(store);
    return 0;
}
