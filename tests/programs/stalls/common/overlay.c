// A Vulkan layer that works inside the present, as overlays do. It serves one instance and device.

#include <string.h>
#include <vulkan/vk_layer.h>

#include "plan.h"

#define EXPORTED __attribute__((visibility("default")))

// The game sets this, on the thread that presents, to lengthen the next present.
EXPORTED int overlay_extra_ms;

static VkInstance the_instance;
static PFN_vkGetInstanceProcAddr next_instance_function;
static PFN_vkGetDeviceProcAddr next_device_function;
static PFN_vkQueuePresentKHR next_present;

DISTINCT static void draw_counters(void) { WORK_US(varied(150)); }

DISTINCT static void rasterize_glyphs(int ms) { WORK_MS(ms); }

static VkResult overlay_present(VkQueue queue, const VkPresentInfoKHR *info) {
    if (overlay_extra_ms) rasterize_glyphs(overlay_extra_ms);
    overlay_extra_ms = 0;
    draw_counters();
    return next_present(queue, info);
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                                VkInstance *instance) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_instance_function = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    calibrate_work();
    VkResult result = ((PFN_vkCreateInstance)next_instance_function(NULL, "vkCreateInstance"))(info, allocator, instance);
    the_instance = *instance;
    return result;
}

static VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_device_function = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    PFN_vkCreateDevice create = (PFN_vkCreateDevice)next_instance_function(the_instance, "vkCreateDevice");
    VkResult result = create(gpu, info, allocator, device);
    if (result == VK_SUCCESS) next_present = (PFN_vkQueuePresentKHR)next_device_function(*device, "vkQueuePresentKHR");
    return result;
}

EXPORTED PFN_vkVoidFunction overlay_device_function(VkDevice device, const char *name) {
    if (!strcmp(name, "vkGetDeviceProcAddr")) return (PFN_vkVoidFunction)overlay_device_function;
    if (!strcmp(name, "vkQueuePresentKHR")) return (PFN_vkVoidFunction)overlay_present;
    return next_device_function(device, name);
}

EXPORTED PFN_vkVoidFunction overlay_instance_function(VkInstance instance, const char *name) {
    if (!strcmp(name, "vkGetInstanceProcAddr")) return (PFN_vkVoidFunction)overlay_instance_function;
    if (!strcmp(name, "vkCreateInstance")) return (PFN_vkVoidFunction)create_instance;
    if (!strcmp(name, "vkCreateDevice")) return (PFN_vkVoidFunction)create_device;
    return next_instance_function ? next_instance_function(instance, name) : NULL;
}
