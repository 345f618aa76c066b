// The rest of an engine: threads that keep working beside the frame, which never waits for them.
#pragma once

#include <poll.h>
#include <sched.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "host.h"
#include "plan.h"

static int periodic_timer(long period_ns) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct itimerspec period = {{0, period_ns}, {0, period_ns}};
    CHECK(timerfd_settime(timer, 0, &period, NULL) == 0);
    return timer;
}

DISTINCT static void convolve_reverb(void) { WORK_US(varied(700)); }
DISTINCT static void limit_peaks(void) { WORK_US(varied(300)); }

static void *sound_thread(void *unused) {
    uint64_t ticks;
    for (int timer = periodic_timer(10666667); read(timer, &ticks, sizeof ticks) > 0;) {
        convolve_reverb();
        limit_peaks();
    }
    return unused;
}

DISTINCT static void try_to_steal(void) { WORK_US(20); }

static void *thief_thread(void *unused) {
    for (;; poll(NULL, 0, 6)) {
        for (int attempt = 0; attempt < 12; attempt++) {
            try_to_steal();
            if (attempt >= 8) sched_yield();
        }
    }
    return unused;
}

DISTINCT static void update_residency(void) { WORK_US(varied(3000)); }

static void *residency_thread(void *unused) {
    static char mip[256 << 10];
    for (int file = create_data_file("mips.bin", sizeof mip, 0);; usleep(varied(130000))) {
        evict_file(file);
        CHECK(pread(file, mip, sizeof mip, 0) == sizeof mip);
        update_residency();
    }
    return unused;
}

static void start_background_threads(void) {
    start_thread("snd", sound_thread, NULL);
    start_thread(NULL, thief_thread, NULL);
    start_thread("residency", residency_thread, NULL);
}
