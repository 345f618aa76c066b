#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "plan.h"

void use_two_cores(void) {
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 2; core--) CPU_CLR(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

pthread_t start_thread(const char *name, void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    if (name) pthread_setname_np(thread, name);
    return thread;
}

void sleep_until_ns(int64_t deadline_ns) {
    struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR) {}
}

int create_data_file(const char *path, size_t bytes, int flags) {
    static char block[1 << 16];
    memset(block, 'x', sizeof block);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    CHECK(file >= 0);
    for (size_t written = 0; written < bytes; written += sizeof block)
        CHECK(write(file, block, sizeof block) == sizeof block);
    CHECK(fsync(file) == 0 && close(file) == 0);
    file = open(path, O_RDWR | flags);
    CHECK(file >= 0);
    evict_file(file);
    return file;
}

void evict_file(int file) { CHECK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0); }

long read_number(const char *path) {
    long number;
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%ld", &number) == 1 && fclose(file) == 0);
    return number;
}

void write_number(const char *path, long number) {
    FILE *file = fopen(path, "w");
    CHECK(file && fprintf(file, "%ld", number) > 0 && fclose(file) == 0);
}

void ask_neighbour(enum disturbance disturbance, int ms) {
    if (!ms) return;
    struct neighbour_request request = {disturbance, ms, getpid()};
    int fifo = open(NEIGHBOUR_FIFO, O_WRONLY | O_NONBLOCK);
    CHECK(fifo >= 0 && write(fifo, &request, sizeof request) == sizeof request);
    close(fifo);
}
