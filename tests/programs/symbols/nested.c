// Compiled by a JIT, and busy 69 calls below `main`.
#include <time.h>

static volatile long sink;

__attribute__((noinline)) long descend(long depth) {
    if (depth > 1) {
        sink += descend(depth - 1);
        return sink;
    }
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 3;)
        for (int i = 0; i < 100000; i++) sink += i;
    return sink;
}

int main(void) { return descend(69) == 1; }
