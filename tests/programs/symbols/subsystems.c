// A game whose frames are scopes, and which stalls once in each of three subsystems. Stripped, they
// are told apart only by a library call, by a log message, and by one beside code that is inlined.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "Orbit.h"

ORBIT_API_INSTANTIATE

static volatile int verbose;
static volatile unsigned long state;

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define WORK(ms) \
    for (long end = cpu_ms() + (ms); cpu_ms() < end;) \
        for (int step = 0; step < 50000; step++) state = state * 31 + step

__attribute__((noipa)) static void rebuild_navmesh(void) {
    if (verbose) puts("rebuilding the navigation mesh");
    WORK(250);
}

__attribute__((noipa)) static void parse_level(void) {
    for (long end = cpu_ms() + 250; cpu_ms() < end;)
        for (int number = 0; number < 1000; number++) state += strtod("3.14159265358979e-42", NULL);
}

__attribute__((noipa)) static void step_physics(void) { WORK(12); }

int main(void) {
    for (int frame = 0; frame < 160; frame++) {
        ORBIT_START("frame");
        step_physics();
        if (frame == 40) rebuild_navmesh();
        if (frame == 80) parse_level();
        if (frame == 120) {
            if (verbose) puts("mixing the voices");
            WORK(250);
        }
        ORBIT_STOP();
    }
}
