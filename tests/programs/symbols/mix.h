#pragma once

static inline __attribute__((always_inline)) unsigned long mix(unsigned long x, unsigned long by) {
    for (int i = 0; i < 200; i++) x = (x + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 / by + (x >> 7); // hot
    return x;
}
