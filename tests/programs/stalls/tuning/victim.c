// A game that does nothing wrong. All its stalls come from outside: from stripped libraries that
// were loaded into it, from other processes, and from the limits of its cgroups.

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gfx.h"
#include "host.h"
#include "plan.h"

static const struct stall stalls[] = {
    {"preloaded-work", "cpu", "libhud.so"},
    {"preloaded-sleep", "sleep", "libhud.so"},
    {"layer", "cpu", "liboverlay.so"},
    {"hog", "preempted", NEIGHBOUR_NAME},
    {"short-lived-hog", "preempted", SHORT_LIVED_HOG_NAME},
    {"disk-hog", "io", NEIGHBOUR_NAME},
    {"stop", "stopped", "SIGSTOP|" NEIGHBOUR_NAME},
    // These two come only if the harness could make cgroups.
    {"quota", "throttled", "CPU quota"},
    {"memory-limit", "memory-pressure", "memory limit"},
};

enum { REFRESH_NS = 16666667, PAGE = 4096, WORLD_BYTES = 8 << 20 };

static int progress;
static char *world;

DISTINCT static void think(void) { WORK_US(varied(4000)); }

// Reads all of the world, and goes on doing so for `ms`.
DISTINCT static void walk_world(int ms) {
    int64_t end_ns = ns_after_ms(ms);
    for (int at = 0; ms ? now_ns() < end_ns : at < WORLD_BYTES; at += PAGE)
        (void)*(volatile char *)&world[at % WORLD_BYTES];
}

DISTINCT static void save_progress(int ms) {
    static char state[PAGE];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(pwrite(progress, state, sizeof state, 0) == sizeof state && fsync(progress) == 0);
}

static void set_for_next_submit(const char *variable, int ms) {
    if (ms) *(int *)dlsym(RTLD_DEFAULT, variable) = ms;
}

// Leaves room for half of the world, so that each page is gone before it is needed again.
static void walk_world_in_little_memory(int ms) {
    CHECK(madvise(world, WORLD_BYTES, MADV_RANDOM) == 0);
    write_number(MEMORY_LIMIT_FILE, read_number(MEMORY_USAGE_FILE) - WORLD_BYTES / 2);
    walk_world(ms);
    write_number(MEMORY_LIMIT_FILE, ROOMY_MEMORY_LIMIT);
    CHECK(madvise(world, WORLD_BYTES, MADV_NORMAL) == 0);
    walk_world(0);
}

// Gives the hog a moment to start, so that this frame's work meets it.
static void call_hog(enum disturbance hog, int ms) {
    ask_neighbour(hog, ms);
    if (ms) usleep(3000);
}

DISTINCT static void update(void) {
    call_hog(TAKE_THE_CORES, stall_delegate("hog"));
    call_hog(SPAWN_A_HOG, stall_delegate("short-lived-hog"));
    ask_neighbour(STOP_THE_GAME, stall_delegate("stop"));
    ask_neighbour(CUT_THE_QUOTA, stall_delegate("quota"));
    think();
    STALL("disk-hog", ms) {
        ask_neighbour(TAKE_THE_DISK, ms);
        save_progress(ms);
    }
    if (world) walk_world(0);
    STALL("memory-limit", ms) walk_world_in_little_memory(ms);
}

DISTINCT static void draw(void) {
    struct gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "sprites", 0);
    set_for_next_submit("hud_work_ms", stall_delegate("preloaded-work"));
    set_for_next_submit("hud_sleep_ms", stall_delegate("preloaded-sleep"));
    gfx_submit(frame);
    gfx_wait(frame);
    sleep_until_ns((now_ns() / REFRESH_NS + 1) * REFRESH_NS);
    int layer_ms = stall_delegate("layer");
    if (layer_ms) gfx_burden_overlay(layer_ms);
    gfx_present(frame);
}

int main(void) {
    use_two_cores();
    bool has_cgroups = access(CPU_QUOTA_FILE, F_OK) == 0;
    plan_start(stalls, COUNT(stalls) - (has_cgroups ? 0 : 2));
    progress = create_data_file("progress.sav", 0, 0);
    gfx_open("victim");
    // In a cgroup of its own the game gets its share of the cores against any hog, as on a desktop
    // with systemd. A hog then delays it by starving the X server.
    if (has_cgroups && (plan_includes("quota") || plan_includes("memory-limit"))) {
        write_number("cpu-cgroup/cgroup.procs", getpid());
        write_number("memory-cgroup/cgroup.procs", getpid());
        world = mmap(NULL, WORLD_BYTES, PROT_READ, MAP_SHARED, create_data_file("world.bin", WORLD_BYTES, 0), 0);
        CHECK(world != MAP_FAILED);
    }
    while (plan_next_frame()) {
        update();
        draw();
    }
    gfx_close();
    plan_write_logs();
}
