// Stalls for the first mission of Warzone 2100, whose main thread places the audio listener once a frame.

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "host.h"
#include "preload.h"

static const struct stall stalls[] = {
    {"work", "cpu", "recount_threat_map"},
    {"sleep", "sleep", "wait_for_lobby"},
    {"read", "io", "read_voice_lines", "voices.pak"},
    {"fsync", "io", "write_replay", "replay.wzrp"},
    {"fresh-memory", "page-faults", "clear_visibility_grid"},
    {"join", "lock", "plan_convoy_routes"},
    {"nap", "lock", "score_build_sites"},
    {"hog", "preempted", NEIGHBOUR_NAME},
};

enum { PAGE = 4096, VOICES_BYTES = 8 << 20 };

static int voices, replay;
static sem_t sites_are_scored;

DISTINCT static void recount_threat_map(int ms) { WORK_MS(ms); }
DISTINCT static void wait_for_lobby(int ms) { usleep(ms * 1000); }

DISTINCT static void read_voice_lines(int ms) {
    static _Alignas(PAGE) char line[128 << 10];
    off_t offset = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; offset = (offset + sizeof line) % VOICES_BYTES)
        CHECK(pread(voices, line, sizeof line, offset) == sizeof line);
}

DISTINCT static void write_replay(int ms) {
    static char orders[16 << 10];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(write(replay, orders, sizeof orders) == sizeof orders && fsync(replay) == 0);
}

DISTINCT static void clear_visibility_grid(int ms) {
    static _Alignas(PAGE) volatile char grid[4 << 20];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        for (size_t at = 0; at < sizeof grid; at += PAGE) grid[at] = 0;
        madvise((void *)grid, sizeof grid, MADV_DONTNEED);
    }
}

DISTINCT static void *plan_convoy_routes(void *ms) {
    WORK_MS((intptr_t)ms);
    return NULL;
}

DISTINCT static void *score_build_sites(void *ms) {
    WORK_MS((intptr_t)ms);
    sem_post(&sites_are_scored);
    return NULL;
}

static void start(void) {
    plan_start(stalls, COUNT(stalls));
    voices = create_data_file("voices.pak", VOICES_BYTES, O_DIRECT);
    replay = create_data_file("replay.wzrp", 0, 0);
    sem_init(&sites_are_scored, 0, 0);
}

__attribute__((constructor)) static void load(void) { use_two_cores(); }

INTERPOSED void alListener3f(int parameter, float x, float y, float z) {
    advance_plan(300, start);
    STALL("work", ms) recount_threat_map(ms);
    STALL("sleep", ms) wait_for_lobby(ms);
    STALL("read", ms) read_voice_lines(ms);
    STALL("fsync", ms) write_replay(ms);
    STALL("fresh-memory", ms) clear_visibility_grid(ms);
    STALL("join", ms) pthread_join(start_thread("convoys", plan_convoy_routes, (void *)(intptr_t)ms), NULL);
    STALL("nap", ms) {
        pthread_detach(start_thread("sites", score_build_sites, (void *)(intptr_t)ms));
        while (sem_trywait(&sites_are_scored) != 0) usleep(1000);
    }
    ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
    ORIGINAL(alListener3f)(parameter, x, y, z);
}
