// cost SHAPE SECONDS: a game with no stalls, in one of the shapes that are costly to record.
//
//   steady    60 frames a second, each with a job for each of 8 workers
//   jobs      400 small jobs a frame, on 200 threads
//   fast      one thread, at some 2,500 frames a second
//   threads   50 new threads in each frame
//
// After a warm-up it runs for SECONDS, and prints the median and the mean frame in microseconds, the
// percentage of a core that it and its parent used, the parent's part of that, and the parent's peak
// memory in megabytes. The parent is the recorder, if there is one.

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "gfx.h"
#include "host.h"
#include "plan.h"

enum { WARM_UP_MS = 1200, MOST_FRAMES = 1 << 20, STACK_DEPTH = 20, MOST_NEW_THREADS = 50 };

static const struct shape {
    const char *name;
    int workers, jobs, new_threads, job_us, own_us;
    int64_t period_ns;
} shapes[] = {
    {"steady", .workers = 8, .jobs = 8, .job_us = 500, .own_us = 2000, .period_ns = 16666667},
    {"jobs", .workers = 200, .jobs = 400, .job_us = 20},
    {"fast", .own_us = 200},
    {"threads", .new_threads = MOST_NEW_THREADS, .job_us = 20},
};

static const struct shape *shape;
static sem_t queued, finished;

// Real work lies some way down the stack, which is what a sample must copy and unwind.
DISTINCT static void work(int depth, int us) {
    volatile char locals[128] = {0};
    if (depth) work(depth - 1, us);
    else WORK_US(us);
    locals[0]++;
}

static void *run_once(void *unused) {
    work(STACK_DEPTH, shape->job_us);
    return unused;
}

static void *run_jobs(void *unused) {
    while (sem_wait(&queued) == 0) {
        run_once(unused);
        sem_post(&finished);
    }
    return unused;
}

static void play_frame(void) {
    pthread_t threads[MOST_NEW_THREADS];
    work(STACK_DEPTH, shape->own_us);
    for (int job = 0; job < shape->jobs; job++) sem_post(&queued);
    for (int job = 0; job < shape->jobs; job++) sem_wait(&finished);
    for (int i = 0; i < shape->new_threads; i++) pthread_create(&threads[i], NULL, run_once, NULL);
    for (int i = 0; i < shape->new_threads; i++) pthread_join(threads[i], NULL);
    struct gfx_frame *frame = gfx_begin();
    gfx_submit(frame);
    gfx_present(frame);
    gfx_wait(frame);
}

static int64_t cpu_ns(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    CHECK(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static double peak_megabytes(pid_t pid) {
    char text[256];
    double kibibytes = 0;
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *status = fopen(text, "r");
    while (status && fgets(text, sizeof text, status)) sscanf(text, "VmHWM: %lf", &kibibytes);
    return kibibytes * 1024 / 1e6;
}

static int compare(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

int main(int argc, char **argv) {
    static int64_t durations[MOST_FRAMES];
    CHECK(argc == 3);
    for (int index = 0; index < COUNT(shapes); index++)
        if (!strcmp(argv[1], shapes[index].name)) shape = &shapes[index];
    CHECK(shape);
    // Not calibrated, because runs that are compared must do exactly the same work.
    work_steps_per_us = 1000;
    gfx_open("cost");
    for (int count = 0; count < shape->workers; count++) start_thread("worker", run_jobs, NULL);

    int64_t start = ns_after_ms(WARM_UP_MS), end = start + atof(argv[2]) * 1e9;
    int64_t last = now_ns(), due = last, own = 0, parents = 0;
    int frames = 0;
    while (last < end && frames < MOST_FRAMES) {
        if (last >= start && !own) start = last, own = cpu_ns(getpid()), parents = cpu_ns(getppid());
        play_frame();
        if (shape->period_ns) sleep_until_ns(due += shape->period_ns);
        int64_t now = now_ns();
        if (own) durations[frames++] = now - last;
        last = now;
    }
    own = cpu_ns(getpid()) - own, parents = cpu_ns(getppid()) - parents;
    qsort(durations, frames, sizeof *durations, compare);
    double elapsed = last - start;
    printf("figures: %f %f %f %f %f\n", durations[frames / 2] / 1e3, elapsed / frames / 1e3,
           100 * (own + parents) / elapsed, 100 * parents / elapsed, peak_megabytes(getppid()));
    gfx_close();
}
