// Just enough Vulkan to present to a tiny window, and to give the driver real work.
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GFX_FRAMES_IN_FLIGHT = 3 };

struct gfx_frame;

void gfx_open(const char *title);
void gfx_close(void);

// A frame goes through these in order. Each step may be on a thread of its own. The caller must
// have waited for a frame before it begins the one GFX_FRAMES_IN_FLIGHT later.
struct gfx_frame *gfx_begin(void);
void gfx_submit(struct gfx_frame *frame);
void gfx_present(struct gfx_frame *frame);
void gfx_wait(struct gfx_frame *frame);
// Asks, without blocking, for what `gfx_wait` waits for.
bool gfx_is_finished(struct gfx_frame *frame);

void gfx_begin_marker(struct gfx_frame *frame, const char *name);
void gfx_end_marker(struct gfx_frame *frame);
// Records a little GPU work under a marker, and `extra_ms` more.
void gfx_pass(struct gfx_frame *frame, const char *marker, int extra_ms);
// Records the first use of new pipelines, which lavapipe then compiles for about `ms` on its own thread.
void gfx_use_new_pipelines(struct gfx_frame *frame, int ms);

// These spend `ms` in vkCreateComputePipelines and in vkAllocateMemory. Any thread may call them.
void gfx_create_pipelines(int ms);
void gfx_allocate_memory(int ms);

// Makes the layer of `overlay.c` work for `ms` inside the next present.
void gfx_burden_overlay(int ms);

#ifdef __cplusplus
}
#endif
