// Every kind of frame that the unwinder must cross, between two breakpoints that bracket the traced part.
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
#define BREAK() __asm__ volatile(".byte 0xcd, 3" ::: "memory")

static volatile long sink;
static void (*volatile escape)(void *);
KEEP static void touch(void *memory) { sink += *(volatile char *)memory; }

KEEP long c(long n) { return n * 3 + sink; }
KEEP long b(long n) {
    if (n < 0) return 0;
    long first = c(n), second = c(first);
    return first + second + c(second) * n;
}
KEEP long a(long n) { return b(n) + b(-n) + 1; }
KEEP long tail(long n) { return a(n + 1); }
KEEP long recurse(long n) {
    long below = n ? recurse(n - 1) : a(1);
    sink += below;
    return below + sink;
}

KEEP long realigned(long n) {
    char aligned[64] __attribute__((aligned(64))) = {1};
    char *sized = alloca(n);
    sized[0] = 1;
    escape(aligned);
    escape(sized);
    return a(n) + 1;
}

KEEP long large(long n) {
    char buffer[40000];
    buffer[0] = n;
    escape(buffer);
    return a(n) + 1;
}

KEEP static int compare(const void *x, const void *y) { return c(*(int *)x) > c(*(int *)y) ? 1 : -1; }
KEEP static void on_signal(int number) { sink += a(number); }

// Machine code that is copied to anonymous memory, as a JIT would write it: with a frame, without one, realigned,
// and as a stub that only jumps on.
__asm__(".pushsection .rodata\n"
        "jit_start:\n"
        "  push %rbp; mov %rsp, %rbp; push %rbx; push %r12\n"
        "  mov %rdi, %rbx; call 1f; call 3f; call 4f; call 5f\n"
        "  pop %r12; pop %rbx; pop %rbp; ret\n"
        "1: push %rbp; sub $32, %rsp; mov $2, %ebp\n"
        "2: mov %rbp, %rdi; call *%rbx; dec %ebp; jnz 2b\n"
        "  add $32, %rsp; pop %rbp; ret\n"
        "3: push %rbp; mov %rsp, %rbp; push %r13; and $-32, %rsp; sub $64, %rsp\n"
        "  mov $1, %edi; call *%rbx\n"
        "  lea -8(%rbp), %rsp; pop %r13; pop %rbp; nop; ret\n"
        "4: xor %eax, %eax; inc %eax; ret\n"
        "5: mov $1, %edi; mov %rbx, %rax; jmp *%rax\n"
        "jit_end:\n"
        ".popsection");
extern const char jit_start[] __attribute__((visibility("hidden"))), jit_end[] __attribute__((visibility("hidden")));

KEEP void own_code(void) { sink += tail(1) + recurse(12) + realigned(sink % 7 + 24) + large(2); }

KEEP void other_code(void *jit) {
    int numbers[] = {3, 1, 2};
    struct timespec now;
    qsort(numbers, 3, sizeof *numbers, compare);
    // In the vDSO. Reading a clock there would retry for ever at the pace of single steps.
    clock_getres(CLOCK_MONOTONIC, &now);
    ((void (*)(long (*)(long)))jit)(a);
    kill(getpid(), SIGUSR1);
    kill(getpid(), SIGUSR2);
    sink++;
}

int main(void) {
    static char alternate[65536];
    escape = touch;
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    void *jit = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(jit, jit_start, jit_end - jit_start);
    BREAK();
    own_code();
    other_code(jit);
    BREAK();
    return 0;
}
