// Waits in every way that has a timeout, again and again until standard input ends. Each way gets a
// process with two threads, so that Orbit borrows one of them and only stops the other.
// Prints `NAME MILLISECONDS` for each wait that timed out, and `NAME failed ...` for any other end.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SECONDS 4
// Shared and read-only, as a game's may be.
static const struct timespec TIMEOUT = {SECONDS, 0};
static __thread int epoll, sockets[2];
static __thread aio_context_t aio;
static int semaphore;

static int in_epoll_wait(void) { return epoll_wait(epoll, &(struct epoll_event){0}, 1, SECONDS * 1000); }
static int in_epoll_pwait(void) { return epoll_pwait(epoll, &(struct epoll_event){0}, 1, SECONDS * 1000, &(sigset_t){0}); }
static int in_recv(void) { return recv(sockets[0], &(char){0}, 1, 0); }
static int in_write(void) { return write(sockets[0], "", 1); }
static int in_sigtimedwait(void) { return sigtimedwait(&(sigset_t){0}, NULL, &TIMEOUT); }
static int in_semtimedop(void) { return semtimedop(semaphore, &(struct sembuf){0, -1, 0}, 1, &TIMEOUT); }
static int in_poll(void) { return poll(NULL, 0, SECONDS * 1000); }
static int in_ppoll(void) { return ppoll(NULL, 0, &TIMEOUT, NULL); }
static int in_select(void) { return syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){SECONDS, 0}); }
static int in_futex(void) { return syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &TIMEOUT); }
static int in_io_getevents(void) { return syscall(SYS_io_getevents, aio, 1, 1, &(struct io_event){0}, &TIMEOUT); }
static int in_nanosleep(void) { return nanosleep(&TIMEOUT, NULL); }

#define WAY(name) {#name, in_##name}
static const struct way {
    const char *name;
    int (*wait)(void);
} WAYS[] = {WAY(epoll_wait), WAY(epoll_pwait), WAY(recv),   WAY(write), WAY(sigtimedwait), WAY(semtimedop),
            WAY(poll),       WAY(ppoll),       WAY(select), WAY(futex), WAY(io_getevents), WAY(nanosleep)};

__attribute__((noinline, noipa)) long h_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int has_input_ended(void) { return poll(&(struct pollfd){0, POLLIN}, 1, 0) > 0; }

static void *keep_waiting(void *argument) {
    const struct way *way = argument;
    epoll = epoll_create1(0);
    syscall(SYS_io_setup, 1, &aio);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    while (send(sockets[0], "", 1, MSG_DONTWAIT) > 0) {}
    struct timeval limit = {SECONDS, 0};
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(sockets[0], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    // One more after the input has ended shows a timeout that was left shortened.
    for (int is_last = 0; !is_last;) {
        is_last = has_input_ended();
        long start = h_milliseconds();
        int result = way->wait(), error = errno;
        if (result == 0 || (result < 0 && (error == EAGAIN || error == ETIMEDOUT)))
            dprintf(1, "%s %ld\n", way->name, h_milliseconds() - start);
        else if (error == ENOSYS)
            break;
        else
            dprintf(1, "%s failed with %d, errno %d\n", way->name, result, error), sleep(1);
    }
    return NULL;
}

int main(void) {
    semaphore = semget(IPC_PRIVATE, 1, 0600);
    for (const struct way *way = WAYS; way < WAYS + sizeof WAYS / sizeof *WAYS; way++) {
        if (fork() != 0) continue;
        pthread_t other;
        pthread_create(&other, NULL, keep_waiting, (void *)way);
        keep_waiting((void *)way);
        exit(pthread_join(other, NULL));
    }
    // Orbit comes when half of the first timeout has passed.
    sleep(SECONDS / 2);
    dprintf(1, "ready\n");
    while (wait(NULL) > 0) {}
    return semctl(semaphore, 0, IPC_RMID);
}
