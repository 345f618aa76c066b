// Situations that a sampler can get wrong. Each argument plays one, in turn.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

// Renamed by the test that rebuilds this program while it runs.
#ifndef BUSY
#define BUSY busy
#endif

KEEP void BUSY(int milliseconds) { BURN(milliseconds); }

static void wait_for_line(void) {
    puts("ready");
    fflush(stdout);
    while (getchar() > '\n') {}
}

KEEP void under_large_array(void) {
    volatile char array[100000];
    array[0] = 0;
    BUSY(100);
    array[sizeof array - 1] = array[0];
}

// Nothing ever touches the middle of this array.
KEEP void under_sparse_array(void) {
    volatile char array[40000];
    array[0] = 0;
    BUSY(400);
    array[sizeof array - 1] = array[0];
}

KEEP void deep(int depth) {
    volatile char frame[24];
    frame[0] = 0;
    if (depth == 0) BUSY(100);
    else deep(depth - 1);
    frame[1] = frame[0];
}

KEEP void first_plugin(void (*run)(void)) { run(); STAY(); }
KEEP void second_plugin(void (*run)(void)) { run(); STAY(); }

static void plugin(const char *path, void (*caller)(void (*)(void))) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) exit(1);
    void *run = dlsym(library, "run");
    printf("%p\n", run);
    caller((void (*)(void))run);
    dlclose(library);
}

static volatile int signals;
KEEP void handler(int signal) { BURN(2); signals += signal != 0; }
KEEP void tiny(void) { for (int turn = 0; turn < 8; turn++) STAY(); }

KEEP void interrupted(int flags) {
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    for (signals = 0; signals < 30;) {
        int before = signals;
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 500}}, NULL);
        while (signals == before) tiny();
    }
}

KEEP void in_vdso(void) {
    struct timespec now;
    for (long end = cpu_microseconds() + 150000; cpu_microseconds() < end;)
        for (int turn = 0; turn < 10000; turn++) clock_gettime(CLOCK_MONOTONIC, &now);
}

static pthread_barrier_t start;

KEEP void *worker(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&start);
    // With half of this, about one thread in 300 gets no sample on a virtual machine.
    BUSY(10);
    return NULL;
}

// Half of the threads exist before the pause, and half are born after it.
static void threads(int count) {
    pthread_t *all = calloc(count, sizeof *all);
    pthread_barrier_init(&start, NULL, count);
    for (int index = 0; index < count; index++) {
        if (index == count / 2) wait_for_line();
        pthread_create(&all[index], NULL, worker, index < count / 2 ? "early" : "late");
    }
    for (int index = 0; index < count; index++) pthread_join(all[index], NULL);
}

KEEP void in_child(void) { BUSY(60); STAY(); }

static void child(void) {
    if (fork() == 0) {
        in_child();
        execl("/proc/self/exe", "scenes", "busy", NULL);
    }
    wait(NULL);
}

// Code that claims to be where a thread starts, as a damaged or hand-written unwind table may.
void false_root(void (*function)(int), int argument);
__asm__(".type false_root, @function\n"
        "false_root: .cfi_startproc\n .cfi_undefined rip\n"
        "push %rbx\n mov %rdi, %rax\n mov %esi, %edi\n call *%rax\n pop %rbx\n ret\n"
        ".cfi_endproc\n .size false_root, . - false_root");

KEEP void touch_pages(void) {
    size_t len = 64 << 20;
    for (int round = 0; round < 4; round++) {
        volatile char *pages =
            mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise((void *)pages, len, MADV_NOHUGEPAGE);
        for (size_t offset = 0; offset < len; offset += 4096) pages[offset] = 1;
        munmap((void *)pages, len);
    }
}

KEEP void in_kernel(void) {
    static char bytes[1 << 20];
    FILE *zeros = fopen("/dev/zero", "r");
    for (long end = cpu_microseconds() + 150000; cpu_microseconds() < end;)
        if (read(fileno(zeros), bytes, sizeof bytes) < 0) exit(1);
}

// The loader calls this before any other code of the program.
KEEP void before_main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "early") == 0) BURN(60);
}
__attribute__((section(".preinit_array"), used)) static void *early = before_main;

int main(int argc, char **argv) {
    for (char **scene = argv + 1; scene < argv + argc; scene++) {
#define SCENE(name) else if (strcmp(*scene, name) == 0)
        if (strcmp(*scene, "pause") == 0) wait_for_line();
        SCENE("early") continue;
        SCENE("busy") BUSY(150);
        SCENE("brief") BUSY(11);
        SCENE("array") under_large_array();
        SCENE("sparse") under_sparse_array();
        SCENE("deep") deep(atoi(*++scene));
        SCENE("plugins") plugin("./libfirst.so", first_plugin), plugin("./libsecond.so", second_plugin);
        SCENE("signal") interrupted(0);
        SCENE("sigaltstack") interrupted(SA_ONSTACK);
        SCENE("vdso") in_vdso();
        SCENE("threads") threads(atoi(*++scene));
        SCENE("child") child();
        SCENE("false-root") false_root(BUSY, 50);
        SCENE("faults") touch_pages();
        SCENE("kernel") in_kernel();
        else return 2;
    }
}
