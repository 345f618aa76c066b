// A game with a ring, which works for 300 ms and naps 20 times once it gets a line. With an
// argument, it first forbids tracing.
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "Orbit.h"
#include "common.h"

KEEP void simulate(void) { BURN(15); }

KEEP void rest(void) {
    usleep(30000);
    STAY();
}

int main(int argc, char** argv) {
    if (argc > 1) prctl(PR_SET_DUMPABLE, 0);
    ORBIT_INT("level", 1);
    dprintf(1, "ready %d\n", getpid());
    getchar();
    for (int frame = 0; frame < 20; frame++) {
        simulate();
        rest();
    }
    dprintf(1, "done\n");
}
