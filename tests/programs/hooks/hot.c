// `spin`: spends 0.4 s of CPU under hooked calls, one of them a tail call.
// `hot`: calls a function as fast as it can, until it has been hooked and then unhooked.
#include <time.h>

#include "truth.h"

static volatile long sink;

HOOKED void h_tiny(void) { __asm__ volatile(".nops 5" ::: "rbx"); }
HOOKED void h_cool(void) { sink = 2; }

HOOKED void h_spin(void) {
    for (int i = 0; i < 200000; i++) sink += i;
}
HOOKED void h_tail(void) { h_spin(); }
HOOKED void h_outer(void) { h_tail(), sink++; }

int main(int argc, char **argv) {
    if (!strcmp(argv[argc - 1], "spin")) {
        while (clock() < CLOCKS_PER_SEC * 2 / 5) h_outer(), sink++;
        return 0;
    }
    long cool = 0;
    for (volatile unsigned char *first = (void *)h_tiny; *first == 0xe9 || *first == 0xcc; cool++) {
        for (int i = 0; i < 10000; i++) h_tiny();
        h_cool();
    }
    printf("%ld\n", cool);
}
