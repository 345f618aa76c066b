// `main` leaves through `pthread_exit`, and the game plays on in another thread once it gets a line.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common.h"

static pthread_t first;
static char level[32 << 20];

KEEP void step(void) { BURN(10); }

KEEP void* play(void* unused) {
    pthread_join(first, NULL);
    memset(level, 1, sizeof level);
    __asm__ volatile("" : : "r"(level) : "memory");
    dprintf(1, "ready\n");
    getchar();
    for (int frame = 0; frame < 20; frame++) step();
    exit(0);
}

int main(void) {
    pthread_t thread;
    first = pthread_self();
    pthread_create(&thread, NULL, play, NULL);
    pthread_exit(NULL);
}
