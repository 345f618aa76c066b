/* A server loop without Vulkan: two steps and a pause, for ever. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile unsigned state;

__attribute__((noipa)) void simulate_step(void) {
    for (unsigned round = 0; round < 1000000; round++) state = state * 31 + round;
}

__attribute__((noipa)) void draw_step(void) {
    for (unsigned round = 0; round < 1000; round++) state ^= round;
}

int main(void) {
    /* Lets a profiler that is not root place its hooks. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    for (;;) {
        simulate_step();
        draw_step();
        usleep(10000);
    }
}
