#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

#include "vector.h"

#ifndef SCALE
#define SCALE 3
#endif

namespace {
using Count = unsigned long;
__attribute__((always_inline)) inline float damp(float value, const Count steps, const game::Vector *along) {
    return value * along->x / (steps + SCALE);
}
}

namespace game {
struct World {
    Vector *bodies;
    float step(float dt, int count);
    float step(float dt);
};

__attribute__((noinline)) float World::step(float dt, int count) {
    float sum = 0;
    auto weigh = [&](int i) __attribute__((always_inline)) { return length_squared<float>(bodies[i]) * dt; };
    for (int i = 0; i < count; i++) sum += damp(weigh(i), i, bodies) + weigh(count - i - 1);
    return sum;
}

__attribute__((noinline)) float World::step(float dt) { return step(dt, 1) + 1; }
}

__attribute__((cold, noinline)) void complain(const char *name) { fprintf(stderr, "no level in %s\n", name); }

extern "C" __attribute__((noinline)) int load_level(const char *name) {
    int level = atoi(name);
    if (level < 0) complain(name);
    return strlen(name) + level;
}

int main(int count, char **arguments) {
    game::Vector bodies[2] = {{1, 2}, {float(count), 4}};
    game::World world{bodies};
    printf("%f %d\n", world.step(0.1f), load_level(arguments[0]));
    fflush(stdout);
    char byte;
    return read(0, &byte, 1) < 0;
}
