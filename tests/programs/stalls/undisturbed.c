// undisturbed SCENE: a game that checks whether anything disturbs it, and prints "undisturbed" if not.
//
//   waits    Its late frames mix work with every kind of wait that a signal or a stop would cut short.
//   kernel   Its late frames are spent inside `read`, called from `fill_pool`.
//   signal   As `kernel`, but it has a handler of its own for SIGURG, which must stay and never run.

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "gfx.h"
#include "host.h"
#include "plan.h"

enum { FRAMES = 120, FRAMES_A_STALL = 40, BLOCK_BYTES = 8 << 20, WAIT_MS = 3 };

static char block[BLOCK_BYTES];
static int zeros, pipe_ends[2], sockets[2], epoll;
static volatile sig_atomic_t urgent_signals;

static void count_signal(int number) { urgent_signals += number == SIGURG; }

static void *drain_pipe(void *unused) {
    static char sink[65536];
    while (read(pipe_ends[0], sink, sizeof sink) > 0) {}
    return unused;
}

static void check_for_debugger(void) {
    char status[4096] = "";
    int file = open("/proc/thread-self/status", O_RDONLY);
    CHECK(read(file, status, sizeof status - 1) > 0 && strstr(status, "TracerPid:\t0\n"));
    close(file);
}

// A signal or a stop would end each of these early, with an error or with part of its bytes.
DISTINCT static void work_and_wait(int kind) {
    struct epoll_event event;
    struct timespec timeout = {0, WAIT_MS * 1000000};
    sigset_t none;
    sigemptyset(&none);
    WORK_US(1500);
    int64_t earliest_end = ns_after_ms(WAIT_MS);
    if (kind == 0) CHECK(epoll_wait(epoll, &event, 1, WAIT_MS) == 0);
    if (kind == 1) CHECK(poll(NULL, 0, WAIT_MS) == 0);
    if (kind == 2) CHECK(nanosleep(&timeout, NULL) == 0);
    if (kind == 3) CHECK(sigtimedwait(&none, NULL, &timeout) < 0 && errno == EAGAIN);
    if (kind == 4) CHECK(recv(sockets[0], block, 1, 0) < 0 && errno == EAGAIN);
    if (kind < 4) CHECK(now_ns() >= earliest_end);
    if (kind == 5) CHECK(write(pipe_ends[1], block, BLOCK_BYTES) == BLOCK_BYTES);
    if (kind > 5) CHECK(read(zeros, block, BLOCK_BYTES) == BLOCK_BYTES);
    check_for_debugger();
}

DISTINCT static void fill_pool(void) {
    for (int64_t end = ns_after_ms(400); now_ns() < end;)
        CHECK(read(zeros, block, BLOCK_BYTES) == BLOCK_BYTES);
}

int main(int argc, char **argv) {
    struct timeval timeout = {0, WAIT_MS * 1000};
    CHECK(argc == 2 && pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    zeros = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0);
    memset(block, 1, BLOCK_BYTES);
    bool has_handler = !strcmp(argv[1], "signal");
    if (has_handler) signal(SIGURG, count_signal);
    work_steps_per_us = 1000;
    start_thread("drain", drain_pipe, NULL);
    gfx_open("undisturbed");
    for (int count = 1; count <= FRAMES; count++) {
        if (count % FRAMES_A_STALL == FRAMES_A_STALL * 3 / 4) {
            if (strcmp(argv[1], "waits")) fill_pool();
            else for (int turn = 0; turn < 120; turn++) work_and_wait(turn % 12);
        }
        usleep(8000);
        struct gfx_frame *frame = gfx_begin();
        gfx_submit(frame);
        gfx_present(frame);
        gfx_wait(frame);
    }
    gfx_close();
    CHECK(!has_handler || (signal(SIGURG, SIG_DFL) == count_signal && urgent_signals == 0));
    puts("undisturbed");
}
