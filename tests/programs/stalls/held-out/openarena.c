// Stalls for OpenArena, whose main thread swaps once a frame. zink presents from a thread of its own.

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

#include "host.h"
#include "preload.h"

static const struct stall stalls[] = {
    {"work", "cpu", "AC_ScanMemory"},
    {"work-in-libc", "cpu", "AC_MatchSignatures"},
    {"sleep", "sleep", "AC_AwaitHeartbeat"},
    {"fsync", "io", "AC_WriteEvidence", "evidence.bin"},
    {"read", "io", "AC_HashGameFiles", "baseoa.sum"},
    {"eventfd", "lock", "AC_SignReport"},
    {"spin", "lock", "AC_DiffScreenshot"},
    {"hog", "preempted", NEIGHBOUR_NAME},
};

enum { SUMS_BYTES = 8 << 20 };

static int evidence, sums, orders, signature;
static atomic_bool is_compared;
static void (*order)(int ms);

DISTINCT static void AC_ScanMemory(int ms) { WORK_MS(ms); }
DISTINCT static void AC_AwaitHeartbeat(int ms) { usleep(ms * 1000); }

DISTINCT static void AC_MatchSignatures(int ms) {
    static char code[64 << 10];
    memset(code, 'a', sizeof code);
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) CHECK(!memmem(code, sizeof code, "aaaabaaa", 8));
}

DISTINCT static void AC_WriteEvidence(int ms) {
    static char report[8 << 10];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        CHECK(write(evidence, report, sizeof report) > 0 && fdatasync(evidence) == 0);
}

DISTINCT static void AC_HashGameFiles(int ms) {
    static _Alignas(4096) char block[64 << 10];
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;)
        if (read(sums, block, sizeof block) <= 0) lseek(sums, 0, SEEK_SET);
}

DISTINCT static void AC_SignReport(int ms) {
    WORK_MS(ms);
    eventfd_write(signature, 1);
}

DISTINCT static void AC_DiffScreenshot(int ms) {
    WORK_MS(ms);
    is_compared = true;
}

static void *AC_Thread(void *unused) {
    for (eventfd_t ms; eventfd_read(orders, &ms) == 0;) order((int)ms);
    return unused;
}

static void AC_Order(void (*run)(int ms), int ms) {
    order = run;
    eventfd_write(orders, ms);
}

static void AC_Init(void) {
    plan_start(stalls, COUNT(stalls));
    evidence = create_data_file("evidence.bin", 0, 0);
    sums = create_data_file("baseoa.sum", SUMS_BYTES, O_DIRECT);
    orders = eventfd(0, 0);
    signature = eventfd(0, 0);
    start_thread("anticheat", AC_Thread, NULL);
}

__attribute__((constructor)) static void load(void) { use_two_cores(); }

INTERPOSED void SDL_GL_SwapWindow(void *window) {
    ORIGINAL(SDL_GL_SwapWindow)(window);
    advance_plan(120, AC_Init);
    STALL("work", ms) AC_ScanMemory(ms);
    STALL("work-in-libc", ms) AC_MatchSignatures(ms);
    STALL("sleep", ms) AC_AwaitHeartbeat(ms);
    STALL("fsync", ms) AC_WriteEvidence(ms);
    STALL("read", ms) AC_HashGameFiles(ms);
    STALL("eventfd", ms) {
        AC_Order(AC_SignReport, ms);
        eventfd_read(signature, &(eventfd_t){0});
    }
    STALL("spin", ms) {
        AC_Order(AC_DiffScreenshot, ms);
        while (!atomic_exchange(&is_compared, false)) __builtin_ia32_pause();
    }
    ask_neighbour(TAKE_THE_CORES, stall_delegate("hog"));
}
