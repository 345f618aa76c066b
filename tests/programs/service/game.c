// A game for a service to launch or attach to.
//
//   game STEPS [STATUS]  takes so many steps, says who and where it is, and exits
//   game serve           steps for ever, and answers each line with the state of its own code
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WHOLE __attribute__((noinline, noipa))

static inline __attribute__((always_inline)) unsigned long scramble(unsigned long value) {
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
}

WHOLE static unsigned long mix(unsigned long value) { return scramble(value) + 1; }

WHOLE static unsigned long simulate(unsigned long value) {
    for (int round = 0; round < 300000; round++) value = scramble(value) + round;
    return value;
}

WHOLE static unsigned long step(unsigned long number) {
    unsigned long result = mix(simulate(number));
    usleep(1000);
    return result;
}

static void *step_for_ever(void *unused) {
    for (unsigned long first = step(7);; usleep(4000))
        if (step(7) != first) abort();
    return unused;
}

static void serve(void) {
    unsigned char original[16];
    memcpy(original, (void *)step, sizeof original);
    pthread_t thread;
    pthread_create(&thread, NULL, step_for_ever, NULL);
    puts("ready");
    char line[32];
    for (int number = 1; fgets(line, sizeof line, stdin); number++)
        printf("answer %d %s\n", number, memcmp(original, (void *)step, sizeof original) ? "patched" : "original");
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!strcmp(words[1], "serve")) return serve(), 0;
    char folder[4096];
    const char *level = getenv("LEVEL");
    printf("uid %d, level %s, in %s\n", geteuid(), level ? level : "none", getcwd(folder, sizeof folder));
    for (int number = 0; number < atoi(words[1]); number++) step(number);
    fputs("goodbye\n", stderr);
    return count > 2 ? atoi(words[2]) : 0;
}
