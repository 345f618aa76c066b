// A game that is capped at 60 FPS and runs for four seconds. REGRESSION chooses what is wrong with it:
//   none      nothing
//   work      `update_physics` takes three times as long, which still fits into a frame
//   hitches   `load_sector` holds up three frames, for 50 to 90 ms each

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gfx.h"
#include "plan.h"

enum { FRAMES = 240, PERIOD_NS = 16666667, PHYSICS_US = 2500, AI_US = 500 };

DISTINCT static void update_physics(int us) { WORK_US(us); }
DISTINCT static void update_ai(void) { WORK_US(AI_US); }

DISTINCT static void load_sector(int64_t frame_start, int ms) {
    while (now_ns() < frame_start + ms * INT64_C(1000000)) WORK_US(500);
}

DISTINCT static void limit_rate(int64_t until) {
    struct timespec deadline = {until / 1000000000, until % 1000000000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}

int main(void) {
    const char *regression = getenv("REGRESSION");
    CHECK(regression);
    // Not calibrated, because runs that are compared must do exactly the same work.
    work_steps_per_us = 1000;
    srand(now_ns());
    gfx_open("capped");
    for (int count = 0; count < FRAMES; count++) {
        int64_t start = now_ns();
        update_physics(strcmp(regression, "work") == 0 ? 3 * PHYSICS_US : PHYSICS_US);
        update_ai();
        if (strcmp(regression, "hitches") == 0 && count % 80 == 40) load_sector(start, 50 + rand() % 41);
        struct gfx_frame *frame = gfx_begin();
        gfx_pass(frame, "world", 0);
        gfx_submit(frame);
        gfx_present(frame);
        gfx_wait(frame);
        limit_rate(start + PERIOD_NS);
    }
    gfx_close();
}
