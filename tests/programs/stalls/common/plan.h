// Decides when a program stalls, and logs the truth that `orbit explain` is scored against.
//
// The environment chooses the stalls:
//   STALL_SEED     decides their order, their lengths and the gaps between them
//   STALL_ROUNDS   how often each comes; 0 makes a steady run
//   STALL_NAMES    a list with commas; if it is empty, all of the program's stalls
//   STALL_MS       the shortest and the longest, as in 25-150
//   STALL_LOG      the logs are STALL_LOG.stalls.csv and STALL_LOG.frames.csv
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// One way in which a program can stall, and the right verdict on it.
// Where several kinds or culprits are fair, `|` separates them.
struct stall {
    const char *name;
    const char *kinds;
    const char *culprits;
    const char *file; // The file that was read, written or mapped, if any.
    int fixed_ms;     // If not 0, this replaces the length drawn from STALL_MS.
};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

void plan_start(const struct stall *stalls, int count);
// Whether STALL_NAMES chooses the stall.
bool plan_includes(const char *name);
// Call this once a frame, from one thread. It is false when the run is over.
bool plan_next_frame(void);
// Call this just before each present.
void plan_log_present(void);
void plan_write_logs(void);

// If the named stall is due, logs its start and returns its length in milliseconds; otherwise 0.
// Any thread may ask. Only one stall is due or under way at a time.
int stall_begin(const char *name);
void stall_end(void);
// For a stall whose end the caller does not see, such as GPU work: logs it with its planned length.
int stall_delegate(const char *name);

// Runs the next statement if the named stall is due, with its length in `ms`.
#define STALL(name, ms) for (int ms = stall_begin(name); ms; stall_end(), ms = 0)

// CLOCK_MONOTONIC, the clock of a capture.
int64_t now_ns(void);
static inline int64_t ns_after_ms(int ms) { return now_ns() + ms * INT64_C(1000000); }

// `us`, give or take 15%: no two frames of a game cost quite the same.
int varied(int us);

// Measures the speed of WORK_US. `plan_start` calls it; a helper process must do so itself.
void calibrate_work(void);
extern double work_steps_per_us;

// Computes for so many microseconds of CPU time. As a macro it leaves no function, not even an
// inlined one, beneath the function that the log names.
#define WORK_US(us)                                                                                \
    do {                                                                                           \
        uint64_t state_ = 1;                                                                       \
        for (int64_t steps_ = (int64_t)((us) * work_steps_per_us); steps_ > 0; steps_--) {         \
            state_ = state_ * UINT64_C(6364136223846793005) + 1;                                   \
            __asm__ volatile("" : "+r"(state_));                                                   \
        }                                                                                          \
    } while (0)
#define WORK_MS(ms) WORK_US((ms) * 1000)

// Keeps a function from being inlined, cloned, or merged with another that has the same code.
#define DISTINCT __attribute__((noipa))

// Ends the program unless the condition holds.
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void check_failed(const char *condition, const char *file, int line);

#ifdef __cplusplus
}
#endif
