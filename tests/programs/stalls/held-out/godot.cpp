// Stalls for Godot 3, whose main thread swaps once a frame. zink presents from a thread of its own.

#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>
#include <future>
#include <set>
#include <thread>

#include "host.h"
#include "preload.h"

static const stall stalls[] = {
    {"work", "cpu", "rebuild_autotiles"},
    {"work-in-containers", "cpu", "sort_signals"},
    {"sleep", "sleep", "delay_for_store"},
    {"fresh-memory", "page-faults", "allocate_voxel_block"},
    {"mapped-file", "page-faults", "map_translation", "strings.mo"},
    {"future", "lock", "triangulate_polygons"},
    {"future-with-timeouts", "lock", "generate_lods"},
    {"future-that-syncs", "io", "store_settings", "settings.cfg"},
};

namespace addon {

constexpr size_t STRINGS_BYTES = 8 << 20, PAGE = 4096;
static int strings, settings;

DISTINCT void rebuild_autotiles(int p_ms) { WORK_MS(p_ms); }
DISTINCT void triangulate_polygons(int p_ms) { WORK_MS(p_ms); }
DISTINCT void generate_lods(int p_ms) { WORK_MS(p_ms); }
DISTINCT void delay_for_store(int p_ms) { std::this_thread::sleep_for(std::chrono::milliseconds(p_ms)); }

DISTINCT void sort_signals(int p_ms) {
    for (int64_t end_ns = ns_after_ms(p_ms); now_ns() < end_ns;) {
        std::multiset<int> signals;
        for (int connection = 0; connection < 1000; connection++) signals.insert(connection * 193 % 997);
    }
}

DISTINCT void allocate_voxel_block(int p_ms) {
    constexpr size_t BYTES = 1 << 20;
    for (int64_t end_ns = ns_after_ms(p_ms); now_ns() < end_ns;) {
        void *block = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(block != MAP_FAILED);
        for (size_t at = 0; at < BYTES; at += PAGE) static_cast<volatile char *>(block)[at] = 1;
        munmap(block, BYTES);
    }
}

DISTINCT void map_translation(int p_ms) {
    for (int64_t end_ns = ns_after_ms(p_ms); now_ns() < end_ns; evict_file(strings)) {
        void *text = mmap(nullptr, STRINGS_BYTES, PROT_READ, MAP_SHARED, strings, 0);
        CHECK(text != MAP_FAILED && madvise(text, STRINGS_BYTES, MADV_RANDOM) == 0);
        for (size_t at = 0; at < STRINGS_BYTES && now_ns() < end_ns; at += PAGE) (void)static_cast<volatile char *>(text)[at];
        munmap(text, STRINGS_BYTES);
    }
}

DISTINCT void store_settings(int p_ms) {
    for (int64_t end_ns = ns_after_ms(p_ms); now_ns() < end_ns;)
        CHECK(write(settings, "vsync=0\n", 8) == 8 && fsync(settings) == 0);
}

static void initialize() {
    plan_start(stalls, COUNT(stalls));
    strings = create_data_file("strings.mo", STRINGS_BYTES, 0);
    settings = create_data_file("settings.cfg", 0, 0);
}

DISTINCT void process() {
    STALL("work", ms) rebuild_autotiles(ms);
    STALL("work-in-containers", ms) sort_signals(ms);
    STALL("sleep", ms) delay_for_store(ms);
    STALL("fresh-memory", ms) allocate_voxel_block(ms);
    STALL("mapped-file", ms) map_translation(ms);
    STALL("future", ms) std::async(std::launch::async, triangulate_polygons, ms).get();
    STALL("future-that-syncs", ms) std::async(std::launch::async, store_settings, ms).get();
    STALL("future-with-timeouts", ms) {
        auto lods = std::async(std::launch::async, generate_lods, ms);
        while (lods.wait_for(std::chrono::milliseconds(3)) != std::future_status::ready) {}
    }
}

} // namespace addon

__attribute__((constructor)) static void load() { use_two_cores(); }

extern "C" INTERPOSED void glXSwapBuffers(void *p_display, unsigned long p_window) {
    advance_plan(60, addon::initialize);
    addon::process();
    ORIGINAL(glXSwapBuffers)(p_display, p_window);
}
