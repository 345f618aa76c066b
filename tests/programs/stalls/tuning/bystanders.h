// Threads that are busy all the time, and never the reason for a slow frame.
#pragma once

#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "host.h"
#include "plan.h"

DISTINCT static void mix_voices(void) { WORK_US(varied(450)); }

static void *run_audio_mixer(void *unused) {
    for (;;) {
        int64_t next_ns = ns_after_ms(5);
        mix_voices();
        sleep_until_ns(next_ns);
    }
    return unused;
}

DISTINCT static void look_for_tasks(void) {
    for (int64_t end_ns = now_ns() + 300000; now_ns() < end_ns;) __builtin_ia32_pause();
}

// No task ever comes, so it spins for a while and then sleeps, over and over.
static void *run_idle_worker(void *unused) {
    sem_t tasks;
    sem_init(&tasks, 0, 0);
    for (;;) {
        look_for_tasks();
        int64_t end_ns = ns_after_ms(4);
        struct timespec end = {end_ns / 1000000000, end_ns % 1000000000};
        sem_clockwait(&tasks, CLOCK_MONOTONIC, &end);
    }
    return unused;
}

DISTINCT static void decode_music(int file) {
    static char chunk[1 << 16];
    evict_file(file);
    CHECK(pread(file, chunk, sizeof chunk, 0) == sizeof chunk);
    WORK_US(varied(2000));
}

static void *run_streamer(void *unused) {
    int file = create_data_file("music.ogg", 1 << 16, 0);
    for (;;) {
        decode_music(file);
        usleep(70000);
    }
    return unused;
}

static void start_bystanders(void) {
    start_thread("AudioMixer", run_audio_mixer, NULL);
    start_thread("IdleWorker", run_idle_worker, NULL);
    start_thread("Streamer", run_streamer, NULL);
}
