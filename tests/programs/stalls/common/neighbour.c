// A process that is no part of the game, and disturbs it on request. The harness starts it.

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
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

static void take_cores(int ms) {
    busy_until_ns = ns_after_ms(ms);
    pthread_barrier_wait(&start);
}

static void start_indexers(void) {
    pthread_barrier_init(&start, NULL, THREADS + 1);
    for (int thread = 0; thread < THREADS; thread++) start_thread(NULL, index_files, NULL);
}

// A process that lives no longer than the stall that it causes.
static void spawn_hog(int ms) {
    if (fork() == 0) {
        prctl(PR_SET_NAME, SHORT_LIVED_HOG_NAME);
        start_indexers();
        take_cores(ms);
        sleep_until_ns(busy_until_ns);
        _exit(0);
    }
    wait(NULL);
}

static void take_disk(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) close(create_data_file("index.db", 4 << 20, 0));
}

static void stop_game(int pid, int ms) {
    kill(pid, SIGSTOP);
    sleep_until_ns(ns_after_ms(ms));
    kill(pid, SIGCONT);
}

static void cut_quota(int ms) {
    // The least that the kernel allows.
    write_number(CPU_QUOTA_FILE, 1000);
    sleep_until_ns(ns_after_ms(ms));
    write_number(CPU_QUOTA_FILE, ROOMY_CPU_QUOTA);
}

int main(void) {
    use_two_cores();
    calibrate_work();
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    CHECK(!xcb_connection_has_error(x));
    start_indexers();

    unlink(NEIGHBOUR_FIFO);
    CHECK(mkfifo(NEIGHBOUR_FIFO, 0600) == 0);
    int fifo = open(NEIGHBOUR_FIFO, O_RDWR);
    puts("ready");
    fflush(stdout);

    struct neighbour_request request;
    while (read(fifo, &request, sizeof request) == sizeof request) {
        switch (request.disturbance) {
        case TAKE_THE_CORES: take_cores(request.ms); break;
        case GRAB_THE_X_SERVER: grab_server(x, request.ms); break;
        case SPAWN_A_HOG: spawn_hog(request.ms); break;
        case TAKE_THE_DISK: take_disk(request.ms); break;
        case STOP_THE_GAME: stop_game(request.game_pid, request.ms); break;
        case CUT_THE_QUOTA: cut_quota(request.ms); break;
        }
    }
    return 1;
}
