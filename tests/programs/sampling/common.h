// What the sampled programs share. They burn CPU time, not wall time, so that a busy machine
// changes how long they run but not how many samples they give.
#pragma once
#include <time.h>

// Keeps a function whole and under its own name.
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

// After a call, this keeps the call from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) long cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Spins in the calling function itself.
#define BURN(milliseconds)                                                             \
    for (long end = cpu_microseconds() + (milliseconds) * 1000L; cpu_microseconds() < end;) \
        for (int turn = 0; turn < 200000; turn++) STAY()
