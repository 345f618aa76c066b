// Saves snapshots of itself in libunwindstack's layout while a calls b calls c: `sampled FOLDER`. It takes two at
// each new instruction that a timer interrupts.
// Each even one is of the interrupted code, and each odd one of the signal handler above it.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

extern char __executable_start[], etext[];
extern void *__libc_stack_end;
static volatile long sink, taken, ticks;
static const char *folder;

KEEP long c(long n) { return n * 3 + sink; }
KEEP long b(long n) { return c(n) + c(sink); }
KEEP long a(long n) { return b(n) + b(sink); }

static int create(const char *name) {
    char path[512];
    snprintf(path, sizeof path, "%s/%ld", folder, taken);
    mkdir(path, 0777);
    snprintf(path, sizeof path, "%s/%ld/%s", folder, taken, name);
    return open(path, O_WRONLY | O_CREAT, 0666);
}

static void save_bytes(int file, const void *start, size_t size) {
    if (write(file, start, size) != (ssize_t)size) _exit(1);
}

KEEP static void save(const mcontext_t *state, const char *trampoline) {
    int file = create("regs.txt");
    dprintf(file, "pc: %llx\nsp: %llx\nlr: %llx\nx29: %llx\n", state->pc, state->sp, state->regs[30], state->regs[29]);
    close(file);

    file = create("stack.data");
    save_bytes(file, &state->sp, 8);
    save_bytes(file, (void *)state->sp, (char *)__libc_stack_end - (char *)state->sp);
    close(file);

    // The way back from a handler is in a page of the emulator's, or in the vDSO.
    file = create("sigreturn.bin");
    save_bytes(file, trampoline, 8);
    close(file);

    file = create("maps.txt");
    dprintf(file, "%lx-%lx r-xp 0 00:00 0 ../sampled\n", (uintptr_t)__executable_start, (uintptr_t)etext);
    dprintf(file, "%lx-%lx r-xp 0 00:00 0 sigreturn.bin\n", (uintptr_t)trampoline, (uintptr_t)trampoline + 8);
    close(file);
    taken++;
}

KEEP static void on_timer(int number, siginfo_t *info, void *interrupted) {
    static char seen[1024];
    ticks++;
    char *place = &seen[((ucontext_t *)interrupted)->uc_mcontext.pc / 4 % sizeof seen];
    if (*place) return;
    *place = 1;

    ucontext_t here;
    const char *trampoline = __builtin_return_address(0);
    save(&((ucontext_t *)interrupted)->uc_mcontext, trampoline);
    getcontext(&here);
    save(&here.uc_mcontext, trampoline);
    sink = 0;
}

int main(int count, char **arguments) {
    folder = arguments[1];
    sigaction(SIGVTALRM, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    while (ticks < 300) sink = a(taken) & 0;
    _exit(0);
}
