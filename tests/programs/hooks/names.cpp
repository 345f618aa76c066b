// Functions with names that are easy to confuse. Each is called a number of times of its own.
#include <cstdlib>
#include <ctime>
#include <sys/wait.h>
#include <unistd.h>

#include "truth.h"

static volatile int sink;
#ifdef REBUILT
HOOKED void added_in_the_rebuild() { puts("this moves every other function"); }
#endif

HOOKED void draw(int value) { sink = value; }
HOOKED void draw(float value) { sink = value; }
namespace world {
HOOKED void step_physics(int) { sink = 1; }
HOOKED void update() { sink = 2; }
}
extern "C" HOOKED void update() { sink = 3; }
extern "C" HOOKED void update_all() { sink = 4; }
extern "C" HOOKED void DrawFrame() { usleep(2000); }
extern "C" HOOKED long add(long a, long b, long c, long d, long e, long f) { return a + b + c + d + e + f; }

int main() {
    puts("started"), fflush(stdout);
    draw(1), draw(1.0f), draw(2.0f);
    for (int i = 0; i < 3; i++) world::step_physics(i);
    for (int i = 0; i < 4; i++) world::update();
    for (int i = 0; i < 5; i++) update();
    for (int i = 0; i < 6; i++) update_all();
    for (int i = 0; i < 7; i++) DrawFrame();
    sink = add(1, 2, 3, 4, 5, 6);
    for (int i = 0; i < 1000; i++) {
        timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        void *volatile block = malloc(i + 1);
        free(block);
    }
    if (fork() == 0) update(), _exit(0);
    wait(nullptr);
}
