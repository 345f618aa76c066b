// Stalls for mpv. Its main thread decodes each picture, and its `vo` thread draws and presents it.

#include <fcntl.h>
#include <sys/mman.h>

#include "host.h"
#include "preload.h"

static const struct stall stalls[] = {
    {"output-work", "cpu|lock", "shape_subtitles"},
    {"output-sleep", "sleep", "wait_for_display_mode"},
    {"output-mapped-file", "page-faults", "load_colour_table", "colours.lut"},
    // The next picture is decoded a frame ahead, which hides the shortest stalls.
    {"decoder-work", "cpu|lock", "conceal_errors"},
    {"decoder-sleep", "sleep", "retry_licence"},
    {"decoder-fsync", "io", "save_position", "watch-later"},
    {"hog", "preempted", NEIGHBOUR_NAME},
    {"x-server", "present", "vkQueuePresentKHR|vkAcquireNextImageKHR"},
};

enum { PAGE = 4096, COLOURS_BYTES = 8 << 20 };

static int colours, position;

DISTINCT static void shape_subtitles(int ms) { WORK_MS(ms); }
DISTINCT static void conceal_errors(int ms) { WORK_MS(ms); }
DISTINCT static void wait_for_display_mode(int ms) { usleep(ms * 1000); }
DISTINCT static void retry_licence(int ms) { usleep(ms * 1000); }

DISTINCT static void load_colour_table(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns; evict_file(colours)) {
        char *table = mmap(NULL, COLOURS_BYTES, PROT_READ, MAP_PRIVATE, colours, 0);
        CHECK(table != MAP_FAILED && madvise(table, COLOURS_BYTES, MADV_RANDOM) == 0);
        for (int at = 0; at < COLOURS_BYTES && now_ns() < end_ns; at += PAGE) (void)*(volatile char *)&table[at];
        munmap(table, COLOURS_BYTES);
    }
}

DISTINCT static void save_position(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(write(position, &end_ns, sizeof end_ns) == sizeof end_ns && fsync(position) == 0);
}

static void start(void) {
    plan_start(stalls, COUNT(stalls));
    colours = create_data_file("colours.lut", COLOURS_BYTES, 0);
    position = create_data_file("watch-later", 0, 0);
}

__attribute__((constructor)) static void load(void) { use_two_cores(); }

INTERPOSED bool pl_render_image_mix(void *renderer, const void *images, const void *target, const void *options) {
    advance_plan(30, start);
    STALL("output-work", ms) shape_subtitles(ms);
    STALL("output-sleep", ms) wait_for_display_mode(ms);
    STALL("output-mapped-file", ms) load_colour_table(ms);
    ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
    ask_neighbour(GRAB_THE_X_SERVER, stall_delegate("x-server"));
    return ORIGINAL(pl_render_image_mix)(renderer, images, target, options);
}

INTERPOSED int avcodec_send_packet(void *decoder, const void *packet) {
    STALL("decoder-work", ms) conceal_errors(ms);
    STALL("decoder-sleep", ms) retry_licence(ms);
    STALL("decoder-fsync", ms) save_position(ms);
    return ORIGINAL(avcodec_send_packet)(decoder, packet);
}
