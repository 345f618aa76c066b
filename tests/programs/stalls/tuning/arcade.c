// A game on one thread that presents at the next 60 Hz refresh, as with vsync: a frame that misses
// one waits for the next.

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "bystanders.h"
#include "gfx.h"

static const struct stall stalls[] = {
    {"work", "cpu", "plan_route"},
    {"work-in-libc", "cpu", "sort_sprites|compare_depths"},
    {"more-of-the-usual-work", "cpu", "step_physics"},
    {"missed-refresh", "cpu", "spawn_wave", .fixed_ms = 11},
    {"sleep", "sleep", "debounce_gamepad"},
    {"empty-poll", "sleep", "retry_leaderboard"},
    {"read", "io", "load_level", "levels.pak"},
    {"fsync", "io", "save_progress", "progress.sav"},
    {"mapped-file", "page-faults", "scan_atlas", "atlas.bin"},
    {"fresh-memory", "page-faults", "clear_fog_map"},
    {"hog", "preempted", NEIGHBOUR_NAME},
    {"pipeline", "pipeline", "vkCreateComputePipelines"},
    {"gpu-memory", "gpu-memory", "vkAllocateMemory"},
    {"gpu", "gpu", "bloom"},
    {"overlay", "cpu", "rasterize_glyphs"},
    {"x-server", "present", "vkQueuePresentKHR|vkAcquireNextImageKHR"},
};

enum { REFRESH_NS = 16666667, PAGE = 4096, FILE_BYTES = 16 << 20 };

static int levels, progress, atlas;

DISTINCT static void step_physics(int us) { WORK_US(us); }
DISTINCT static void think(void) { WORK_US(varied(2500)); }
DISTINCT static void plan_route(int ms) { WORK_MS(ms); }
DISTINCT static void spawn_wave(int ms) { WORK_MS(ms); }
DISTINCT static void debounce_gamepad(int ms) { usleep(ms * 1000); }
DISTINCT static void retry_leaderboard(int ms) { poll(NULL, 0, ms); }

static int compare_depths(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

DISTINCT static void sort_sprites(int ms) {
    static int depths[4096];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        for (int sprite = 0; sprite < COUNT(depths); sprite++) depths[sprite] = sprite * 7919 % 4093;
        qsort(depths, COUNT(depths), sizeof *depths, compare_depths);
    }
}

DISTINCT static void load_level(int ms) {
    static _Alignas(PAGE) char chunk[512 << 10];
    off_t offset = 0;
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; offset = (offset + sizeof chunk) % FILE_BYTES)
        CHECK(pread(levels, chunk, sizeof chunk, offset) == sizeof chunk);
}

DISTINCT static void save_progress(int ms) {
    static char state[64 << 10];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(pwrite(progress, state, sizeof state, 0) == sizeof state && fsync(progress) == 0);
}

DISTINCT static void scan_atlas(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        char *pixels = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, atlas, 0);
        CHECK(pixels != MAP_FAILED && madvise(pixels, FILE_BYTES, MADV_RANDOM) == 0);
        for (int at = 0; at < FILE_BYTES && now_ns() < end_ns; at += PAGE) (void)*(volatile char *)&pixels[at];
        munmap(pixels, FILE_BYTES);
        evict_file(atlas);
    }
}

DISTINCT static void clear_fog_map(int ms) {
    enum { BYTES = 4 << 20 };
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) {
        char *cells = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(cells != MAP_FAILED);
        for (int at = 0; at < BYTES; at += PAGE) cells[at] = 1;
        munmap(cells, BYTES);
    }
}

DISTINCT static void update(void) {
    ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
    ask_neighbour(GRAB_THE_X_SERVER, stall_delegate("x-server"));
    STALL("sleep", ms) debounce_gamepad(ms);
    step_physics(varied(4000) + 1000 * stall_delegate("more-of-the-usual-work"));
    think();
    STALL("work", ms) plan_route(ms);
    STALL("missed-refresh", ms) spawn_wave(ms);
    STALL("empty-poll", ms) retry_leaderboard(ms);
    STALL("read", ms) load_level(ms);
    STALL("fsync", ms) save_progress(ms);
    STALL("fresh-memory", ms) clear_fog_map(ms);
}

DISTINCT static void wait_for_refresh(void) { sleep_until_ns((now_ns() / REFRESH_NS + 1) * REFRESH_NS); }

DISTINCT static void draw(void) {
    STALL("work-in-libc", ms) sort_sprites(ms);
    STALL("mapped-file", ms) scan_atlas(ms);
    STALL("pipeline", ms) gfx_create_pipelines(ms);
    STALL("gpu-memory", ms) gfx_allocate_memory(ms);
    struct gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "sprites", 0);
    gfx_begin_marker(frame, "effects");
    gfx_pass(frame, "bloom", stall_delegate("gpu"));
    gfx_pass(frame, "scanlines", 0);
    gfx_end_marker(frame);
    gfx_submit(frame);
    gfx_wait(frame);
    wait_for_refresh();
    int overlay_ms = stall_delegate("overlay");
    if (overlay_ms) gfx_burden_overlay(overlay_ms);
    gfx_present(frame);
}

int main(void) {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    levels = create_data_file("levels.pak", FILE_BYTES, O_DIRECT);
    progress = create_data_file("progress.sav", 0, 0);
    atlas = create_data_file("atlas.bin", FILE_BYTES, 0);
    gfx_open("arcade");
    start_bystanders();
    while (plan_next_frame()) {
        update();
        draw();
    }
    gfx_close();
    plan_write_logs();
}
