// A running game to attach to. Its threads check their own results without pause, and it obeys the
// lines of its standard input.
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

#include "truth.h"

// Each spends its time on an instruction that begins within its first five bytes.
asm(".text; .p2align 4; .globl h_copy; .type h_copy, @function\n"
    "h_copy: push %rbx; rep movsb; pop %rbx; mov %rdi, %rax; ret; .size h_copy, . - h_copy\n"
    ".p2align 4; .globl h_load; .type h_load, @function\n"
    "h_load: nop; mov (%rdi), %eax; add $1, %eax; ret; .size h_load, . - h_load");
extern "C" char *h_copy(char *to, const char *from, long unused, long count);
extern "C" int h_load(const int *);

static void check(bool holds, const char *what) {
    if (!holds) printf("wrong: %s\n", what), fflush(stdout), abort();
}

extern "C" {
HOOKED double h_scale(double value, long factor) { return value * factor; }
HOOKED long h_throw_if_odd(long value) {
    if (value % 2) throw value;
    return value;
}
HOOKED long h_work(long value) {
    try {
        return h_throw_if_odd(value) + h_scale(0.5, 4);
    } catch (long thrown) {
        return thrown + 2;
    }
}
HOOKED void h_step(long) { asm volatile(".nops 5"); }
HOOKED void h_wait() {
    char byte;
    puts("waiting"), fflush(stdout);
    check(read(0, &byte, 1) == 1, "read");
}
}

static void work() {
    for (long value = 0;; value++) {
        check(h_work(value) == value + 2, "h_work");
        free(malloc(value % 5000));
        if (value % 16 == 0) std::thread([] { usleep(500); }).join();
    }
}

static void copy() {
    enum { BYTES = 8 << 20 };
    static char from[BYTES], to[BYTES];
    for (;; usleep(1000)) check(h_copy(to, from, 0, BYTES) == to + BYTES, "h_copy");
}

// A debugger's stop makes this call fail.
static void wait_for_nothing() {
    epoll_event event;
    int queue = epoll_create1(0);
    do epoll_wait(queue, &event, 1, -1);
    while (getenv("MAY_BE_INTERRUPTED"));
    check(false, "epoll_wait returned");
}

static int *locked;
static int unlock[2];

// Holds its thread on the second instruction of h_load.
static void on_fault(int) {
    char byte;
    check(read(unlock[0], &byte, 1) == 1, "read in the handler");
    mprotect(locked, 4096, PROT_READ);
}

int main() {
    locked = (int *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(pipe(unlock) == 0, "pipe");
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_RESETHAND;
    sigaction(SIGSEGV, &action, nullptr);
    std::thread faulting([] { check(h_load(locked) == 1, "h_load"); });
    for (auto run : {work, work, copy, wait_for_nothing}) std::thread(run).detach();
    setvbuf(stdin, nullptr, _IONBF, 0);
    puts("ready"), fflush(stdout);

    char line[32];
    for (int number = 1; fgets(line, sizeof line, stdin); number++) {
        if (!strcmp(line, "steps\n"))
            for (long step = 0; step < 1000; step++) h_step(step);
        if (!strcmp(line, "wait\n")) h_wait();
        if (!strcmp(line, "resume\n")) check(write(unlock[1], "", 1) == 1, "write"), faulting.join();
        printf("done %d, %s\n", number, *(volatile unsigned char *)h_copy == 0x53 ? "original" : "patched");
        fflush(stdout);
    }
    _exit(0);
}
