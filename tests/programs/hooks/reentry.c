// A new thread calls two functions that writing a record may also call, 100 times each.
#include <stdlib.h>
#include <time.h>

#include "truth.h"

static void *volatile kept;

HOOKED void h_work(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    kept = malloc(16);
}

static void *run(void *unused) {
    for (int i = 0; i < 100; i++) h_work();
    return unused;
}

int main(void) { run_threads(1, run); }
