// Preloaded into vkcube, which resets one fence a frame. At exit it prints the CPU time of a frame:
// the median for the drawing thread, then the mean for the whole process, in nanoseconds.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_UP_FRAMES = 100, MAX_FRAMES = 100000 };

static int64_t thread_ns[MAX_FRAMES], first_process_ns, last_process_ns;
static int calls, frames;

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int vkResetFences(void *device, uint32_t count, const void *fences) {
    static int (*next)(void *, uint32_t, const void *);
    if (!next) next = dlsym(RTLD_NEXT, "vkResetFences");
    if (++calls > WARM_UP_FRAMES && frames < MAX_FRAMES) {
        last_process_ns = now(CLOCK_PROCESS_CPUTIME_ID);
        if (frames == 0) first_process_ns = last_process_ns;
        thread_ns[frames++] = now(CLOCK_THREAD_CPUTIME_ID);
    }
    return next(device, count, fences);
}

static int ascending(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

__attribute__((destructor)) static void report(void) {
    int spans = frames - 1;
    if (spans < 1) return;
    for (int i = 0; i < spans; i++) thread_ns[i] = thread_ns[i + 1] - thread_ns[i];
    qsort(thread_ns, spans, sizeof *thread_ns, ascending);
    printf("frame CPU: %lld %lld\n", (long long)thread_ns[spans / 2],
           (long long)(last_process_ns - first_process_ns) / spans);
}
