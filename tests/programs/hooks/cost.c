// Prints, for `cost FUNCTION BATCHES CALLS` and each batch, the nanoseconds of this thread's CPU time by
// which a call of the hooked function exceeds one of its twin.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Each begins with `push`. `open_ended` could call unknown code, so it gets no return probe.
#define FUNCTION(name, rest) \
    ".p2align 6; .globl " #name "; .type " #name ", @function; " #name ": push %rbx; lea 1(%rdi), %rax; pop %rbx; ret;" \
    rest "; .size " #name ", . - " #name "\n"
__asm__(".text\n" FUNCTION(twin, "") FUNCTION(leaf, "") FUNCTION(open_ended, "call *%rax"));
long twin(long), leaf(long), open_ended(long);

static double cost(long (*function)(long), long calls) {
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (long done = 0; done < calls;) done = function(done);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / calls;
}

int main(int argc, char **argv) {
    long (*hooked)(long) = argv[1][0] == 'l' ? leaf : open_ended;
    long calls = atol(argv[argc - 1]);
    for (int batch = 0; batch < atoi(argv[2]); batch++) {
        // Lets the collector catch up: a dropped record costs less than a written one.
        usleep(100000);
        printf("%f\n", cost(hooked, calls) - cost(twin, calls));
    }
}
