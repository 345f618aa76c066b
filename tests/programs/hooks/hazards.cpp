// Runs, on four threads, everything that can go wrong with a hook. Each h_* function is passed the
// depth that it should be shown at.
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <unistd.h>

#include "truth.h"

static thread_local uint64_t sum;
static uint64_t total;
static void mix(uint64_t value) { sum = sum * 31 + value; }

extern "C" {
int h_rip_relative(), h_short_branch(int), h_calls_at_once(int);
void h_one_byte(), call_with_registers(uint64_t *, uint8_t *);

HOOKED int h_leaf(int depth) { return COUNT(depth), depth + 1; }

HOOKED long h_recurse(int depth, int left) {
    COUNT(depth);
    volatile long inner = left ? h_recurse(depth + 1, left - 1) : 0;
    return inner + left;
}

// With optimisation these are jumps.
HOOKED int h_pong(int depth, int left);
HOOKED int h_ping(int depth, int left) { return COUNT(depth), left ? h_pong(depth + 1, left - 1) : h_leaf(depth + 1); }
HOOKED int h_pong(int depth, int left) { return COUNT(depth), h_ping(depth + 1, left); }
HOOKED int h_through_pointer(int depth, int (*next)(int)) { return COUNT(depth), next(depth + 1); }
HOOKED int h_into_libc(int depth, const char *text) { return COUNT(depth), strcmp(text, text + 1); }

HOOKED int h_switch(int which, int depth) {
    COUNT(depth);
    switch (which) {
    case 0: return h_leaf(depth + 1) * 3;
    case 1: return 5 * depth;
    case 2: return h_leaf(depth + 1);
    case 3: return which << depth;
    case 4: return -h_leaf(depth + 1);
    case 5: return depth ^ 99;
    default: return 0;
    }
}

struct Pair { double a; long b; };
HOOKED Pair h_arguments(long a, long b, long c, long d, long e, long f, long stacked, double g, double h,
                        double i, double j, double k, double l, double m, double n, double also_stacked) {
    COUNT(1);
    return {g + 2 * h + 3 * i + 4 * j + 5 * k + 6 * l + 7 * m + 8 * n + 9 * also_stacked,
            a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * stacked};
}
HOOKED long double h_long_double(long double x) { return COUNT(1), x * 3; }
HOOKED double h_variadic(int count, ...) {
    COUNT(1);
    va_list list;
    va_start(list, count);
    double result = 0;
    while (count--) result = 2 * result + va_arg(list, double);
    va_end(list);
    return result;
}

static thread_local jmp_buf landing;
HOOKED void h_jump_3(int depth) { COUNT(depth), longjmp(landing, 1); }
HOOKED void h_jump_2(int depth) { COUNT(depth), h_jump_3(depth + 1), mix(1); }
HOOKED void h_jump_1(int depth) { COUNT(depth), h_jump_2(depth + 1), mix(2); }

// Calls from below the frames that were skipped, without writing over them.
HOOKED void from_far_below(int depth) {
    volatile char room[32 << 10];
    room[0] = h_leaf(depth);
    mix(room[0]);
}

HOOKED void jump_around(int depth) {
    if (!setjmp(landing)) h_jump_1(depth);
    from_far_below(depth);
}

struct Guard {
    int depth;
    ~Guard() { from_far_below(depth); }
};
HOOKED int throw_if_odd(int value) {
    if (value % 2) throw std::runtime_error("odd");
    return value;
}
HOOKED void h_throw(int depth) {
    COUNT(depth);
    Guard guard{depth + 1};
    throw_if_odd(1);
}
HOOKED void h_rethrow(int depth) {
    COUNT(depth);
    Guard guard{depth + 1};
    try {
        h_throw(depth + 1);
    } catch (const std::exception &) {
        from_far_below(depth + 1);
        throw;
    }
}

HOOKED void h_handler(int) { COUNT(2), h_leaf(3), mix(3); }
HOOKED void h_signal() { COUNT(1), raise(SIGUSR1), mix(4); }
HOOKED void h_exit_thread() { COUNT(0), pthread_exit(nullptr); }

HOOKED void h_round(int round) {
    COUNT(0);
    mix(h_recurse(1, round ? 3 : 200));
    mix(h_ping(1, 3));
    mix(h_through_pointer(1, h_leaf));
    mix(h_into_libc(1, "ba") > 0);
    mix(h_switch(round % 7, 1));

    Pair pair = h_arguments(1, 2, 3, 4, 5, round, 7, 1, 2, 3, 4, 5, 6, 7, round, 9);
    mix(pair.a), mix(pair.b), mix(h_long_double(round)), mix(h_variadic(3, 1.0, 2.0, 0.5 + round));
    errno = round;
    mix(h_rip_relative()), COUNT_AS("h_rip_relative", 1);
    mix(h_short_branch(round % 2)), COUNT_AS("h_short_branch", 1);
    h_one_byte(), COUNT_AS("h_one_byte", 1);
    mix(errno);

    for (int i = 0; i < 50; i++) jump_around(1);
    for (int kind = 0; kind < 2; kind++) {
        try {
            kind ? h_rethrow(1) : (COUNT_AS("h_calls_at_once", 1), mix(h_calls_at_once(round)));
        } catch (const std::runtime_error &error) {
            from_far_below(1);
            mix(error.what()[0]);
        }
    }
    h_signal();
}
}

static void check_registers() {
    uint64_t general[9];
    uint8_t vectors[512];
    for (int i = 0; i < 9; i++) general[i] = 0x0101010101010101u * (i + 1);
    for (int i = 0; i < 512; i++) vectors[i] = i % 251 + 1;
    if (!__builtin_cpu_supports("avx")) return;
    call_with_registers(general, vectors), COUNT_AS("h_keeps_all", 0);
    for (uint64_t value : general) mix(value);
    for (uint8_t value : vectors) mix(value);
}

static void *run(void *) {
    struct Report {
        ~Report() { __atomic_fetch_add(&total, sum, __ATOMIC_RELAXED); }
    } report;
    // A thread's first record takes another path than its later ones.
    check_registers();
    check_registers();
    for (int round = 0; round < 50; round++) h_round(round);
    h_exit_thread();
    return nullptr;
}

int main() {
    signal(SIGUSR1, h_handler);
    run_threads(4, run);
    print_truth();
    printf("result %lu\n", total);
}
