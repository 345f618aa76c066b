// A process that is no part of the game, and disturbs it on request. The harness starts it.

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xcb/xcb.h>

#include "host.h"
#include "plan.h"

// Against so many, a thread of the game gets a few percent of a core, and no privilege is needed.
enum { THREADS = 48 };

static pthread_barrier_t start;
static _Atomic int64_t busy_until_ns;

static void *index_files(void *unused) {
    for (;;) {
        pthread_barrier_wait(&start);
        while (now_ns() < busy_until_ns) WORK_US(50);
    }
    return unused;
}

// While one client holds the grab, the server answers no other, as when a compositor hangs.
static void grab_server(xcb_connection_t *x, int ms) {
    xcb_grab_server(x);
    xcb_flush(x);
    sleep_until_ns(ns_after_ms(ms));
    xcb_ungrab_server(x);
    xcb_flush(x);
}

int main(void) {
    use_two_cores();
    calibrate_work();
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    CHECK(!xcb_connection_has_error(x));
    pthread_barrier_init(&start, NULL, THREADS + 1);
    for (int thread = 0; thread < THREADS; thread++) start_thread(NULL, index_files, NULL);

    unlink(NEIGHBOUR_FIFO);
    CHECK(mkfifo(NEIGHBOUR_FIFO, 0600) == 0);
    int fifo = open(NEIGHBOUR_FIFO, O_RDWR);
    puts("ready");
    fflush(stdout);

    struct neighbour_request request;
    while (read(fifo, &request, sizeof request) == sizeof request) {
        if (request.disturbance == GRAB_THE_X_SERVER) {
            grab_server(x, request.ms);
        } else {
            busy_until_ns = ns_after_ms(request.ms);
            pthread_barrier_wait(&start);
        }
    }
    return 1;
}
