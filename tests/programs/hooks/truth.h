// Lets a program count its own calls by name and depth, and print them for a test to compare.
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <string.h>

// Keeps a function whole and under its own name.
#ifdef __clang__
#define HOOKED __attribute__((noinline, weak))
#else
#define HOOKED __attribute__((noinline, noipa))
#endif

enum { MOST_NAMES = 64, MOST_DEPTH = 256 };
static const char *truth_names[MOST_NAMES];
static long truth_counts[MOST_NAMES][MOST_DEPTH];

// Calls nothing, so that a leaf function stays one.
#define COUNT_AS(name, depth) COUNT_AT(__COUNTER__, name, depth)
#define COUNT(depth) COUNT_AS(__func__, depth)
#define COUNT_AT(index, name, depth) \
    (truth_names[index] = name, __atomic_fetch_add(&truth_counts[index][depth], 1, __ATOMIC_RELAXED))

static inline void print_truth(void) {
    for (int name = 0; name < MOST_NAMES; name++)
        for (int depth = 0; depth < MOST_DEPTH; depth++)
            if (truth_counts[name][depth])
                printf("call %s %d %ld\n", truth_names[name], depth, truth_counts[name][depth]);
}

static inline void run_threads(int count, void *(*run)(void *)) {
    pthread_t threads[16];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, run, (void *)i);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
