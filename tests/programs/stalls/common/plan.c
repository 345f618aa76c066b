#include "plan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAX_STALLS = 1024,
    MAX_PRESENTS = 1 << 17,
    WARM_UP_FRAMES = 60,
    STEADY_FRAMES = 300,
    // Enough ordinary frames on both sides of a stall to tell what is typical.
    SHORTEST_GAP_FRAMES = 35,
    LONGEST_GAP_FRAMES = 50,
};

struct planted {
    const struct stall *stall;
    int ms;
    int64_t start_ns, end_ns;
};

static struct planted planted[MAX_STALLS];
static int planned, offered, frames_to_wait;
static atomic_int finished;
static _Atomic(struct planted *) due;
static uint64_t plan_random;

// The logs stay in memory until the end, since writing them could stall a frame.
static int64_t presents[MAX_PRESENTS];
static atomic_int present_count;

double work_steps_per_us;

void check_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s does not hold (errno: %s)\n", file, line, condition, strerror(errno));
    _Exit(1);
}

int64_t now_ns(void) {
#ifdef _WIN32
    // Wine's performance counter is another clock, so ask Linux itself: clock_gettime(1, time).
    int64_t time[2], call = 228;
    __asm__ volatile("syscall" : "+a"(call) : "D"(INT64_C(1)), "S"(time) : "rcx", "r11", "memory");
    return time[0] * 1000000000 + time[1];
#else
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
#endif
}

static int random_between(uint64_t *state, int least, int most) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return least + (int)((*state >> 33) % (uint64_t)(most - least + 1));
}

int varied(int us) {
    static _Thread_local uint64_t state;
    return us * random_between(&state, 85, 115) / 100;
}

void calibrate_work(void) {
    enum { STEPS = 100000 };
    int64_t fastest_ns = INT64_MAX;
    work_steps_per_us = 1;
    for (int trial = 0; trial < 20; trial++) {
        int64_t start_ns = now_ns();
        WORK_US(STEPS);
        int64_t taken_ns = now_ns() - start_ns;
        if (taken_ns < fastest_ns) fastest_ns = taken_ns;
    }
    work_steps_per_us = STEPS * 1000.0 / (double)fastest_ns;
}

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

bool plan_includes(const char *name) {
    const char *names = setting("STALL_NAMES", "");
    char list[1024], item[64];
    snprintf(list, sizeof list, ",%s,", names);
    snprintf(item, sizeof item, ",%s,", name);
    return !*names || strstr(list, item);
}

void plan_start(const struct stall *stalls, int count) {
    calibrate_work();
    int shortest_ms, longest_ms, rounds = atoi(setting("STALL_ROUNDS", "1"));
    CHECK(sscanf(setting("STALL_MS", "25-150"), "%d-%d", &shortest_ms, &longest_ms) == 2);
    // The name is mixed in so that programs with one seed do not all get the same lengths.
    plan_random = strtoull(setting("STALL_SEED", "1"), NULL, 10);
    for (const char *letter = stalls[0].name; *letter; letter++) plan_random = plan_random * 31 + *letter;

    for (int index = 0; index < rounds * count; index++) {
        const struct stall *stall = &stalls[index % count];
        if (!plan_includes(stall->name)) continue;
        CHECK(planned < MAX_STALLS);
        int ms = stall->fixed_ms ? stall->fixed_ms : random_between(&plan_random, shortest_ms, longest_ms);
        int place = random_between(&plan_random, 0, planned);
        planted[planned++] = planted[place];
        planted[place] = (struct planted){.stall = stall, .ms = ms};
    }
    frames_to_wait = planned ? WARM_UP_FRAMES : STEADY_FRAMES;
}

bool plan_next_frame(void) {
    if (finished < offered || --frames_to_wait > 0) return true;
    if (offered == planned) return false;
    frames_to_wait = random_between(&plan_random, SHORTEST_GAP_FRAMES, LONGEST_GAP_FRAMES);
    due = &planted[offered++];
    return true;
}

int stall_begin(const char *name) {
    struct planted *next = due;
    if (!next || strcmp(next->stall->name, name) != 0) return 0;
    if (!atomic_compare_exchange_strong(&due, &next, NULL)) return 0;
    next->start_ns = now_ns();
    return next->ms;
}

void stall_end(void) {
    planted[finished].end_ns = now_ns();
    finished++;
}

int stall_delegate(const char *name) {
    int ms = stall_begin(name);
    if (ms) {
        planted[finished].end_ns = ns_after_ms(ms);
        finished++;
    }
    return ms;
}

void plan_log_present(void) {
    CHECK(present_count < MAX_PRESENTS);
    presents[present_count] = now_ns();
    present_count++;
}

static FILE *create_log(const char *table, const char *header) {
    char path[4096];
    snprintf(path, sizeof path, "%s.%s.csv", setting("STALL_LOG", "truth"), table);
    FILE *log = fopen(path, "wb");
    CHECK(log);
    fprintf(log, "%s\n", header);
    return log;
}

void plan_write_logs(void) {
    FILE *log = create_log("stalls", "name,start_ns,duration_ns,planned_ms,kinds,culprits,file");
    for (const struct planted *it = planted; it < planted + finished; it++) {
        const struct stall *stall = it->stall;
        fprintf(log, "%s,%" PRId64 ",%" PRId64 ",%d,%s,%s,%s\n", stall->name, it->start_ns,
                it->end_ns - it->start_ns, it->ms, stall->kinds, stall->culprits, stall->file ? stall->file : "");
    }
    CHECK(fclose(log) == 0);

    log = create_log("frames", "start_ns,duration_ns");
    for (int index = 1; index < present_count; index++)
        fprintf(log, "%" PRId64 ",%" PRId64 "\n", presents[index - 1], presents[index] - presents[index - 1]);
    CHECK(fclose(log) == 0);
}
