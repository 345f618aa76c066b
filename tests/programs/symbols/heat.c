// Spends a third of a second on one line of a header, inlined into `simulate`.
#include <stdio.h>
#include <time.h>

#include "mix.h"

static volatile unsigned long divisor = 3;

__attribute__((noinline)) unsigned long simulate(unsigned long x) {
    for (int step = 0; step < 500; step++) {
        if (x == 12345) puts("rare");
        x = mix(x, divisor); // inlined
    }
    return x;
}

__attribute__((noinline)) void never_called(void) { puts("never"); }

int main(void) {
    unsigned long x = SEED;
    while (clock() < CLOCKS_PER_SEC / 3)
        x = simulate(x); // call
    return x == 1;
}
