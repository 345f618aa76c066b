// For a library that plants stalls in someone else's program, through LD_PRELOAD.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include "plan.h"

// Marks a function that replaces a library's, and finds the one that it replaces.
#define INTERPOSED __attribute__((visibility("default")))
#define ORIGINAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

// Call this once a frame, from one thread. It calls `start` once the program has had
// `loading_frames` to settle, and ends the program after the last stall.
static inline void advance_plan(int loading_frames, void (*start)(void)) {
    static int frames;
    if (frames++ < loading_frames) return;
    if (frames == loading_frames + 1) start();
    plan_log_present();
    if (plan_next_frame()) return;
    plan_write_logs();
    _exit(0);
}
