// A CPU-bound game of 40 frames, with no stalls. WORK_PERCENT scales a frame's work, and all that
// exceeds 100 is in `update_physics`.

#include <stdlib.h>

#include "gfx.h"
#include "plan.h"

enum { FRAMES = 40, PHYSICS_US = 3000, AI_US = 2000, ANIMATION_US = 1000 };

DISTINCT static void update_physics(int extra_us) { WORK_US(PHYSICS_US + extra_us); }
DISTINCT static void update_ai(void) { WORK_US(AI_US); }
DISTINCT static void update_animation(void) { WORK_US(ANIMATION_US); }

int main(void) {
    const char *percent = getenv("WORK_PERCENT");
    CHECK(percent);
    int extra_us = (PHYSICS_US + AI_US + ANIMATION_US) * (atoi(percent) - 100) / 100;
    // Not calibrated, because runs that are compared must do exactly the same work.
    work_steps_per_us = 1000;
    gfx_open("steady");
    for (int count = 0; count < FRAMES; count++) {
        update_physics(extra_us);
        update_ai();
        update_animation();
        struct gfx_frame *frame = gfx_begin();
        gfx_pass(frame, "world", 0);
        gfx_submit(frame);
        gfx_present(frame);
        gfx_wait(frame);
    }
    gfx_close();
}
