// Known waits. With an argument, two threads pass a byte to and fro that many times first.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "common.h"

static int there[2], back[2], rallies;

KEEP void nap(void) {
    usleep(60000);
    STAY();
}

KEEP void receive(int *pipe) {
    char byte;
    if (read(pipe[0], &byte, 1) != 1) exit(1);
}

KEEP void deliver(int *pipe) {
    if (write(pipe[1], "", 1) != 1) exit(1);
}

KEEP void await_level(void) {
    receive(back);
    STAY();
}

KEEP void finish_level(void) {
    deliver(back);
    STAY();
}

KEEP void *loader(void *unused) {
    for (int rally = 0; rally < rallies; rally++) receive(there), deliver(back);
    for (int level = 0; level < 5; level++) {
        receive(there);
        BURN(60);
        finish_level();
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    rallies = argc > 1 ? atoi(argv[1]) : 0;
    if (pipe(there) || pipe(back)) return 1;
    pthread_create(&thread, NULL, loader, NULL);
    for (int rally = 0; rally < rallies; rally++) deliver(there), receive(back);
    for (int level = 0; level < 5; level++) {
        nap();
        deliver(there);
        await_level();
    }
    pthread_join(thread, NULL);
}
