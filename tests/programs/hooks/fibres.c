// Two fibres that are suspended inside hooked calls, on a thread each of two.
#include <stdlib.h>
#include <ucontext.h>

#include "truth.h"

enum { STEPS = 500, STACK = 64 << 10 };
static __thread ucontext_t scheduler, fibres[2];
static long result;

HOOKED long h_yield(int fibre, long value) {
    COUNT(0);
    swapcontext(&fibres[fibre], &scheduler);
    return value + fibre;
}

HOOKED void h_after(void) { COUNT(0); }

static void fibre(int index) {
    long value = 0;
    for (int step = 0; step < STEPS; step++) value = 3 * h_yield(index, value % 1000) + 1;
    __atomic_fetch_add(&result, value, __ATOMIC_RELAXED);
}

static void *run(void *unused) {
    for (int index = 0; index < 2; index++) {
        getcontext(&fibres[index]);
        fibres[index].uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
        fibres[index].uc_link = &scheduler;
        makecontext(&fibres[index], (void (*)(void))fibre, 1, index);
    }
    for (int turn = 0; turn < 2 * (STEPS + 1); turn++) swapcontext(&scheduler, &fibres[turn % 2]);
    h_after();
    return unused;
}

int main(void) {
    run_threads(2, run);
    print_truth();
    printf("result %ld\n", result);
}
