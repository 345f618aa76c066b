// A known call graph. It prints the CPU time that each branch of `main` took, in microseconds.
//
// The functions under `chain` are so short that most samples hit a prologue or an epilogue.
#include <stdio.h>

#include "common.h"

KEEP unsigned c(unsigned x) { return x * 2654435761u + 1; }

KEEP unsigned b(unsigned x) { return c(x) ^ c(x + 1); }

KEEP unsigned a(unsigned x) {
    volatile unsigned spilled[20];
    spilled[x % 20] = b(x);
    return spilled[x % 20] + b(x + 2);
}

KEEP void chain(void) {
    for (unsigned x = 0; x < 200000; x++) {
        unsigned result = a(x);
        __asm__ volatile("" : : "r"(result));
    }
}

KEEP void leaf(void) {
    for (int turn = 0; turn < 2000000; turn++) STAY();
}

KEEP void recurse(int depth) {
    if (depth == 0) leaf();
    else recurse(depth - 1);
    STAY();
}

int main(void) {
    long in_chain = 0, in_recursion = 0;
    while (in_chain + in_recursion < 400000) {
        long start = cpu_microseconds();
        if (in_chain < 3 * in_recursion) {
            chain();
            in_chain += cpu_microseconds() - start;
        } else {
            recurse(9);
            in_recursion += cpu_microseconds() - start;
        }
    }
    printf("%ld %ld\n", in_chain, in_recursion);
}
