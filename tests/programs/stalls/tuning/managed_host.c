// The window, the plan and the logs of `Managed.java` and `Managed.cs`, which load this library.

#include "gfx.h"
#include "host.h"
#include "plan.h"

// In the order of the games' own constants. Java's names begin with a small letter and C#'s do not.
static const struct stall stalls[] = {
    {"method", "cpu", "planRoute|PlanRoute"},
    {"method-in-library", "cpu", "sortSprites|SortSprites"},
    {"sleep", "sleep", "debounceGamepad|DebounceGamepad"},
    {"collection", "gc", "unloadLevel|UnloadLevel"},
    {"collection-elsewhere", "gc", "trimCaches|TrimCaches"},
    {"first-call", "jit", "enterDungeon|EnterDungeon"},
};

enum { REFRESH_NS = 16666667 };

#define EXPORT __attribute__((visibility("default")))

EXPORT void host_open(void) {
    use_two_cores();
    plan_start(stalls, COUNT(stalls));
    gfx_open("managed");
}

// Presents a frame at the next refresh. Returns 0 when the run is over.
EXPORT int host_present(void) {
    struct gfx_frame *frame = gfx_begin();
    gfx_pass(frame, "sprites", 0);
    gfx_submit(frame);
    gfx_wait(frame);
    sleep_until_ns((now_ns() / REFRESH_NS + 1) * REFRESH_NS);
    gfx_present(frame);
    if (plan_next_frame()) return 1;
    gfx_close();
    plan_write_logs();
    return 0;
}

EXPORT int host_begin(int stall) { return stall_begin(stalls[stall].name); }
EXPORT void host_end(void) { stall_end(); }

// The same as native methods of Java, which first pass their environment and their class.
EXPORT void Java_Managed_open(void *java, void *class) { host_open(); }
EXPORT int Java_Managed_present(void *java, void *class) { return host_present(); }
EXPORT int Java_Managed_begin(void *java, void *class, int stall) { return host_begin(stall); }
EXPORT void Java_Managed_end(void *java, void *class) { host_end(); }
