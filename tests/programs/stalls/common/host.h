// What the programs need of the machine: cores, threads, files, and a neighbour that disturbs them.
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Confines the process to two cores, so that it can be crowded out on a machine of any size.
void use_two_cores(void);

pthread_t start_thread(const char *name, void *(*run)(void *), void *argument);

void sleep_until_ns(int64_t deadline_ns);

// Writes a file through to the disk, and opens it for reading and writing with further `flags`.
int create_data_file(const char *path, size_t bytes, int flags);
// Drops a file from the page cache, so that the next access goes to the disk.
void evict_file(int file);

// Links to the files of the game's cgroups, which are there if the harness could make those.
#define CPU_QUOTA_FILE "cpu-quota"
#define MEMORY_LIMIT_FILE "memory-limit"
#define MEMORY_USAGE_FILE "memory-usage"
// Limits that are never reached: microseconds in each 100 ms, and bytes.
enum { ROOMY_CPU_QUOTA = 400000, ROOMY_MEMORY_LIMIT = 1 << 30 };
long read_number(const char *path);
void write_number(const char *path, long number);

// What `neighbour.c` can be asked to do.
enum disturbance { TAKE_THE_CORES, GRAB_THE_X_SERVER, SPAWN_A_HOG, TAKE_THE_DISK, STOP_THE_GAME, CUT_THE_QUOTA };
struct neighbour_request {
    enum disturbance disturbance;
    int ms;
    int game_pid;
};
#define NEIGHBOUR_FIFO "neighbour.fifo"
#define NEIGHBOUR_NAME "file-indexer"
#define SHORT_LIVED_HOG_NAME "thumbnailer"
// Returns at once, and does nothing if `ms` is 0.
void ask_neighbour(enum disturbance disturbance, int ms);

#ifdef __cplusplus
}
#endif
