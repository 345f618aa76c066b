// A preloaded library that hooks the submit, as a frame counter or a capture tool does.

#include <dlfcn.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#include "plan.h"

#define EXPORTED __attribute__((visibility("default")))

// The game sets these to lengthen the next submit.
EXPORTED int hud_work_ms, hud_sleep_ms;

EXPORTED VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence) {
    static PFN_vkQueueSubmit next;
    if (!next) {
        next = (PFN_vkQueueSubmit)dlsym(RTLD_NEXT, "vkQueueSubmit");
        calibrate_work();
    }
    WORK_MS(hud_work_ms);
    if (hud_sleep_ms) usleep(hud_sleep_ms * 1000);
    hud_work_ms = hud_sleep_ms = 0;
    return next(queue, count, submits, fence);
}
