// Presents to an X11 window through Vulkan: `presenter FRAMES [pixmaps | google | present-timing]`.
//
// pixmaps:        Also hands the X server a pixmap for each present; see `pixmaps.h`.
// the other two:  Uses that extension for itself, and prints each result's id as `result,ID`.
//
// With FRAMES of 0, it goes on until it is ended.

#define VK_USE_PLATFORM_XCB_KHR
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#include "pixmaps.h"

#define VK(call) CHECK((call) >= VK_SUCCESS)
#define FUNCTION(type, name) ((type)vkGetDeviceProcAddr(device, name))

enum { MAX_IMAGES = 8, MAX_RESULTS = 8 };

// VK_EXT_present_timing and VK_KHR_present_id2, which are newer than the distribution's headers.
#define HEAD uint32_t type; const void *next
enum { TIMING_FLAGS = 0x240, FIRST_PIXEL_OUT = 4 };
struct features { HEAD; VkBool32 enabled[3]; };
struct domains { HEAD; uint32_t count, *domains; uint64_t *ids; };
struct list { HEAD; uint32_t count; const void *items; };
struct request { HEAD; uint32_t flags; uint64_t target, domain; uint32_t stages, target_stage; };
struct query { HEAD; uint32_t flags; VkSwapchainKHR swapchain; };
struct stage { uint32_t stage; uint64_t time; };
struct result { HEAD; uint64_t id, target; uint32_t count; struct stage *stages; uint32_t domain; uint64_t domain_id; VkBool32 complete; };
struct results { HEAD; uint64_t counters[2]; uint32_t count; struct result *results; };

static bool sends_pixmaps, uses_google, uses_present_timing;
static xcb_connection_t *x;
static xcb_window_t window;
static VkInstance instance;
static VkSurfaceKHR surface;
static VkDevice device;
static VkQueue queue;
static VkSwapchainKHR swapchain;
static VkImage images[MAX_IMAGES];
static VkSemaphore drawn[MAX_IMAGES];
static VkCommandPool pool;
static VkCommandBuffer commands;
static VkFence acquired;
static uint64_t domain_id;

static void create_window(void) {
    x = xcb_connect(NULL, NULL);
    CHECK(!xcb_connection_has_error(x));
    xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(x)).data;
    xcb_create_window(x, XCB_COPY_FROM_PARENT, window = xcb_generate_id(x), screen->root, 0, 0, SIZE, SIZE, 0,
                      XCB_WINDOW_CLASS_INPUT_OUTPUT, screen->root_visual, 0, NULL);
    xcb_map_window(x, window);
    prepare_pixmaps(x, window);
}

static void create_device(void) {
    const char *of_instance[] = {"VK_KHR_surface", "VK_KHR_xcb_surface", "VK_KHR_get_surface_capabilities2"};
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application,
                                          .enabledExtensionCount = uses_present_timing ? 3 : 2,
                                          .ppEnabledExtensionNames = of_instance};
    VK(vkCreateInstance(&instance_info, NULL, &instance));
    VkXcbSurfaceCreateInfoKHR surface_info = {VK_STRUCTURE_TYPE_XCB_SURFACE_CREATE_INFO_KHR, .connection = x, .window = window};
    VK(vkCreateXcbSurfaceKHR(instance, &surface_info, NULL, &surface));
    VkPhysicalDevice gpu;
    VK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu));

    const char *of_device[] = {"VK_KHR_swapchain", uses_google ? "VK_GOOGLE_display_timing" : "VK_EXT_present_timing",
                               "VK_KHR_present_id2", "VK_KHR_calibrated_timestamps"};
    struct features ids = {1000479002, NULL, {VK_TRUE}}, timing = {1000208000, &ids, {VK_TRUE}};
    VkDeviceQueueCreateInfo queue_info = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                          .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, uses_present_timing ? &timing : NULL,
                               .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue_info,
                               .enabledExtensionCount = uses_present_timing ? 4 : uses_google ? 2 : 1,
                               .ppEnabledExtensionNames = of_device};
    VK(vkCreateDevice(gpu, &info, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VK(vkCreateCommandPool(device, &pool_info, NULL, &pool));
    VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
    VK(vkAllocateCommandBuffers(device, &one, &commands));
    VK(vkCreateFence(device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &acquired));
}

static void create_swapchain(void) {
    VkSwapchainCreateInfoKHR info = {
        VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .flags = uses_present_timing ? TIMING_FLAGS : 0,
        .surface = surface,
        .minImageCount = 4,
        .imageFormat = VK_FORMAT_B8G8R8A8_UNORM,
        .imageExtent = {SIZE, SIZE},
        .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
        .preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
        .presentMode = VK_PRESENT_MODE_IMMEDIATE_KHR,
    };
    VK(vkCreateSwapchainKHR(device, &info, NULL, &swapchain));
    uint32_t count;
    VK(vkGetSwapchainImagesKHR(device, swapchain, &count, NULL));
    CHECK(count <= MAX_IMAGES);
    VK(vkGetSwapchainImagesKHR(device, swapchain, &count, images));
    for (int index = 0; index < MAX_IMAGES; index++)
        VK(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO}, NULL, &drawn[index]));
    if (uses_present_timing) {
        VK(FUNCTION(VkResult(*)(VkDevice, VkSwapchainKHR, uint32_t), "vkSetSwapchainPresentTimingQueueSizeEXT")(device, swapchain, MAX_RESULTS));
        struct domains domains = {1000208002, NULL, 1, &(uint32_t){0}, &domain_id};
        VK(FUNCTION(VkResult(*)(VkDevice, VkSwapchainKHR, void *, void *), "vkGetSwapchainTimeDomainPropertiesEXT")(device, swapchain, &domains, NULL));
    }
}

static uint32_t draw(void) {
    uint32_t image;
    VK(vkAcquireNextImageKHR(device, swapchain, UINT64_MAX, VK_NULL_HANDLE, acquired, &image));
    VK(vkWaitForFences(device, 1, &acquired, VK_TRUE, UINT64_MAX));
    VK(vkResetFences(device, 1, &acquired));
    VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .image = images[image],
                                    .newLayout = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
                                    .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    VK(vkResetCommandPool(device, pool, 0));
    VK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &barrier);
    VK(vkEndCommandBuffer(commands));
    VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands,
                           .signalSemaphoreCount = 1, .pSignalSemaphores = &drawn[image]};
    VK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    VK(vkQueueWaitIdle(queue));
    return image;
}

static void present(uint32_t image, uint64_t id) {
    VkPresentTimesInfoGOOGLE google = {VK_STRUCTURE_TYPE_PRESENT_TIMES_INFO_GOOGLE, NULL, 1, &(VkPresentTimeGOOGLE){id}};
    struct request request = {1000208004, .domain = domain_id, .stages = FIRST_PIXEL_OUT};
    struct list ids = {1000479001, NULL, 1, &id}, requests = {1000208003, &ids, 1, &request};
    VkPresentInfoKHR info = {VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
                             uses_google ? (void *)&google : uses_present_timing ? &requests : NULL,
                             .waitSemaphoreCount = 1, .pWaitSemaphores = &drawn[image],
                             .swapchainCount = 1, .pSwapchains = &swapchain, .pImageIndices = &image};
    VK(vkQueuePresentKHR(queue, &info));
}

static void print_results(void) {
    if (uses_google) {
        VkPastPresentationTimingGOOGLE results[MAX_RESULTS];
        uint32_t count = MAX_RESULTS;
        VK(FUNCTION(PFN_vkGetPastPresentationTimingGOOGLE, "vkGetPastPresentationTimingGOOGLE")(device, swapchain, &count, results));
        for (uint32_t index = 0; index < count; index++) printf("result,%u\n", results[index].presentID);
    } else if (uses_present_timing) {
        struct result result = {1000208007, .count = 1, .stages = &(struct stage){0}};
        struct results results = {1000208006, .count = 1, .results = &result};
        struct query query = {1000208005, .swapchain = swapchain};
        VK(FUNCTION(VkResult(*)(VkDevice, void *, void *), "vkGetPastPresentationTimingEXT")(device, &query, &results));
        if (results.count) printf("result,%" PRIu64 "\n", result.id);
    }
}

int main(int count, char **arguments) {
    CHECK(count >= 2);
    const char *mode = count > 2 ? arguments[2] : "";
    sends_pixmaps = !strcmp(mode, "pixmaps");
    uses_google = !strcmp(mode, "google");
    uses_present_timing = !strcmp(mode, "present-timing");
    setlinebuf(stdout);
    create_window();
    create_device();
    create_swapchain();
    // The functions of extensions that only the layer has enabled are not the program's to find.
    CHECK(uses_google == !!vkGetDeviceProcAddr(device, "vkGetPastPresentationTimingGOOGLE"));
    CHECK(uses_present_timing == !!vkGetDeviceProcAddr(device, "vkGetPastPresentationTimingEXT"));

    uint32_t frames = atoi(arguments[1]);
    for (uint32_t frame = 1; frames == 0 || frame <= frames; frame++) {
        present(draw(), frame);
        print_results();
        if (sends_pixmaps) send_pixmap(x, window, frame);
        else usleep(500);
    }
    VK(vkDeviceWaitIdle(device));
    vkDestroySwapchainKHR(device, swapchain, NULL);
    for (int index = 0; index < MAX_IMAGES; index++) vkDestroySemaphore(device, drawn[index], NULL);
    vkDestroyFence(device, acquired, NULL);
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroySurfaceKHR(instance, surface, NULL);
    vkDestroyInstance(instance, NULL);
}
