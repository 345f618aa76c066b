#include "gfx.h"

#define VK_USE_PLATFORM_XCB_KHR
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stddef.h>
#include <vulkan/vulkan.h>

#include "material.h"
#include "plan.h"

#define VK(call) CHECK((call) >= VK_SUCCESS)

enum {
    WINDOW_SIZE = 32,
    MAX_IMAGES = 8,
    MAX_NEW_PIPELINES = 256,
    SCRATCH_BYTES = 8 << 20,
    ORDINARY_FILL_BYTES = 64 << 10,
};

struct gfx_frame {
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkSemaphore acquired;
    VkFence finished;
    uint32_t image;
    VkPipeline new_pipelines[MAX_NEW_PIPELINES];
    int new_pipeline_count;
};

static VkInstance instance;
static VkPhysicalDevice gpu;
static VkDevice device;
static VkQueue queue;
static VkSwapchainKHR swapchain;
static VkCommandBuffer make_presentable[MAX_IMAGES];
static VkSemaphore drawn[MAX_IMAGES];
static struct gfx_frame frames[GFX_FRAMES_IN_FLIGHT];
static VkBuffer scratch;
static VkShaderModule material;
static VkPipelineLayout material_layout;
static VkDescriptorSet material_set;
static PFN_vkCmdBeginDebugUtilsLabelEXT begin_label;
static PFN_vkCmdEndDebugUtilsLabelEXT end_label;
// How long the driver takes to fill the scratch buffer, and to use a pipeline for the first time.
static int64_t fill_ns, first_use_ns;

static void create_device(const char *title) {
    const char *extensions[] = {"VK_KHR_surface", "VK_KHR_xcb_surface", "VK_EXT_debug_utils"};
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = title,
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application,
                                          .enabledExtensionCount = COUNT(extensions),
                                          .ppEnabledExtensionNames = extensions};
    VK(vkCreateInstance(&instance_info, NULL, &instance));
    begin_label = (PFN_vkCmdBeginDebugUtilsLabelEXT)vkGetInstanceProcAddr(instance, "vkCmdBeginDebugUtilsLabelEXT");
    end_label = (PFN_vkCmdEndDebugUtilsLabelEXT)vkGetInstanceProcAddr(instance, "vkCmdEndDebugUtilsLabelEXT");
    VK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu));

    VkDeviceQueueCreateInfo queue_info = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                          .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                                      .pQueueCreateInfos = &queue_info, .enabledExtensionCount = 1,
                                      .ppEnabledExtensionNames = &(const char *){"VK_KHR_swapchain"}};
    VK(vkCreateDevice(gpu, &device_info, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
}

static VkCommandBuffer create_commands(VkCommandPool *pool) {
    VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VK(vkCreateCommandPool(device, &pool_info, NULL, pool));
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = *pool,
                                        .commandBufferCount = 1};
    VkCommandBuffer commands;
    VK(vkAllocateCommandBuffers(device, &info, &commands));
    return commands;
}

static void begin_commands(VkCommandBuffer commands, VkCommandBufferUsageFlags flags) {
    VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = flags};
    VK(vkBeginCommandBuffer(commands, &info));
}

static VkSemaphore create_semaphore(void) {
    VkSemaphore semaphore;
    VK(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO}, NULL, &semaphore));
    return semaphore;
}

static VkSurfaceKHR create_window(void) {
    xcb_connection_t *x = xcb_connect(NULL, NULL);
    CHECK(!xcb_connection_has_error(x));
    xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(x)).data;
    xcb_window_t window = xcb_generate_id(x);
    xcb_create_window(x, XCB_COPY_FROM_PARENT, window, screen->root, 0, 0, WINDOW_SIZE, WINDOW_SIZE, 0,
                      XCB_WINDOW_CLASS_INPUT_OUTPUT, screen->root_visual, 0, NULL);
    xcb_map_window(x, window);
    xcb_flush(x);
    VkXcbSurfaceCreateInfoKHR info = {VK_STRUCTURE_TYPE_XCB_SURFACE_CREATE_INFO_KHR, .connection = x, .window = window};
    VkSurfaceKHR surface;
    VK(vkCreateXcbSurfaceKHR(instance, &info, NULL, &surface));
    return surface;
}

static void create_swapchain(void) {
    VkSwapchainCreateInfoKHR info = {
        VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .surface = create_window(),
        .minImageCount = 3,
        .imageFormat = VK_FORMAT_B8G8R8A8_UNORM,
        .imageExtent = {WINDOW_SIZE, WINDOW_SIZE},
        .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
        .preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
        .presentMode = VK_PRESENT_MODE_IMMEDIATE_KHR,
    };
    VK(vkCreateSwapchainKHR(device, &info, NULL, &swapchain));
    VkImage images[MAX_IMAGES];
    uint32_t count = MAX_IMAGES;
    VK(vkGetSwapchainImagesKHR(device, swapchain, &count, images));
    for (uint32_t index = 0; index < count; index++) {
        drawn[index] = create_semaphore();
        VkCommandBuffer commands = make_presentable[index] = create_commands(&(VkCommandPool){0});
        VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .image = images[index],
                                        .newLayout = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
                                        .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
        begin_commands(commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
        vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                             NULL, 0, NULL, 1, &barrier);
        VK(vkEndCommandBuffer(commands));
    }
}

static VkDeviceMemory allocate(VkDeviceSize bytes) {
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = bytes};
    VkDeviceMemory memory;
    VK(vkAllocateMemory(device, &info, NULL, &memory));
    return memory;
}

static void create_scratch_buffer(void) {
    VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = SCRATCH_BYTES,
                               .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    VK(vkCreateBuffer(device, &info, NULL, &scratch));
    VK(vkBindBufferMemory(device, scratch, allocate(SCRATCH_BYTES), 0));
}

static void create_material(void) {
    const VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkShaderModuleCreateInfo module_info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                            .codeSize = sizeof material_code, .pCode = material_code};
    VK(vkCreateShaderModule(device, &module_info, NULL, &material));

    VkDescriptorSetLayoutBinding binding = {0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .bindingCount = 1, .pBindings = &binding};
    VkDescriptorSetLayout set_layout;
    VK(vkCreateDescriptorSetLayout(device, &set_info, NULL, &set_layout));
    VkPipelineLayoutCreateInfo layout_info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
                                              .pSetLayouts = &set_layout};
    VK(vkCreatePipelineLayout(device, &layout_info, NULL, &material_layout));

    VkDescriptorPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1,
                                            .poolSizeCount = 1, .pPoolSizes = &(VkDescriptorPoolSize){type, 1}};
    VkDescriptorSetAllocateInfo allocation = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorSetCount = 1, .pSetLayouts = &set_layout};
    VK(vkCreateDescriptorPool(device, &pool_info, NULL, &allocation.descriptorPool));
    VK(vkAllocateDescriptorSets(device, &allocation, &material_set));
    VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = material_set, .descriptorCount = 1,
                                  .descriptorType = type, .pBufferInfo = &(VkDescriptorBufferInfo){scratch, 0, 256}};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
}

static VkPipeline create_pipeline(void) {
    static atomic_int variants;
    float variant = (float)++variants + 0.5f;
    VkSpecializationInfo constants = {1, &(VkSpecializationMapEntry){0, 0, sizeof variant}, sizeof variant, &variant};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = material, .pName = "main", .pSpecializationInfo = &constants},
        .layout = material_layout,
    };
    VkPipeline pipeline;
    VK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

// Older lavapipe takes a timestamp at its next flush, which a barrier forces.
static void barrier(struct gfx_frame *frame) {
    VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                           .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(frame->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 1,
                         &all, 0, NULL, 0, NULL);
}

static void fill(struct gfx_frame *frame, VkDeviceSize bytes) {
    barrier(frame);
    vkCmdFillBuffer(frame->commands, scratch, 0, bytes, 0);
}

static void fill_scratch(struct gfx_frame *frame) { fill(frame, SCRATCH_BYTES); }

static void use_new_pipeline(struct gfx_frame *frame) {
    CHECK(frame->new_pipeline_count < MAX_NEW_PIPELINES);
    VkPipeline pipeline = frame->new_pipelines[frame->new_pipeline_count++] = create_pipeline();
    barrier(frame);
    vkCmdBindPipeline(frame->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(frame->commands, VK_PIPELINE_BIND_POINT_COMPUTE, material_layout, 0, 1, &material_set, 0,
                            NULL);
    vkCmdDispatch(frame->commands, 1, 1, 1);
}

static int64_t time_on_gpu(void (*record)(struct gfx_frame *), int repeats) {
    int64_t fastest_ns = INT64_MAX;
    for (int trial = 0; trial < 3; trial++) {
        struct gfx_frame *frame = gfx_begin();
        for (int repeat = 0; repeat < repeats; repeat++) record(frame);
        VK(vkEndCommandBuffer(frame->commands));
        VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &frame->commands};
        int64_t start_ns = now_ns();
        VK(vkQueueSubmit(queue, 1, &submit, frame->finished));
        gfx_wait(frame);
        int64_t taken_ns = now_ns() - start_ns;
        if (taken_ns < fastest_ns) fastest_ns = taken_ns;
    }
    return fastest_ns / repeats;
}

void gfx_open(const char *title) {
    create_device(title);
    create_swapchain();
    create_scratch_buffer();
    create_material();
    for (struct gfx_frame *frame = frames; frame < frames + GFX_FRAMES_IN_FLIGHT; frame++) {
        frame->commands = create_commands(&frame->pool);
        frame->acquired = create_semaphore();
        VK(vkCreateFence(device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &frame->finished));
    }
    fill_ns = time_on_gpu(fill_scratch, 32);
    first_use_ns = time_on_gpu(use_new_pipeline, 1);
}

void gfx_close(void) { VK(vkDeviceWaitIdle(device)); }

struct gfx_frame *gfx_begin(void) {
    static unsigned begun;
    struct gfx_frame *frame = &frames[begun++ % GFX_FRAMES_IN_FLIGHT];
    VK(vkResetFences(device, 1, &frame->finished));
    VK(vkResetCommandPool(device, frame->pool, 0));
    while (frame->new_pipeline_count) vkDestroyPipeline(device, frame->new_pipelines[--frame->new_pipeline_count], NULL);
    begin_commands(frame->commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    return frame;
}

void gfx_submit(struct gfx_frame *frame) {
    VK(vkEndCommandBuffer(frame->commands));
    VK(vkAcquireNextImageKHR(device, swapchain, UINT64_MAX, frame->acquired, VK_NULL_HANDLE, &frame->image));
    VkSubmitInfo submit = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .waitSemaphoreCount = 1,
        .pWaitSemaphores = &frame->acquired,
        .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
        .commandBufferCount = 2,
        .pCommandBuffers = (VkCommandBuffer[]){frame->commands, make_presentable[frame->image]},
        .signalSemaphoreCount = 1,
        .pSignalSemaphores = &drawn[frame->image],
    };
    VK(vkQueueSubmit(queue, 1, &submit, frame->finished));
}

void gfx_present(struct gfx_frame *frame) {
    VkPresentInfoKHR info = {VK_STRUCTURE_TYPE_PRESENT_INFO_KHR, .waitSemaphoreCount = 1,
                             .pWaitSemaphores = &drawn[frame->image], .swapchainCount = 1,
                             .pSwapchains = &swapchain, .pImageIndices = &frame->image};
    plan_log_present();
    VK(vkQueuePresentKHR(queue, &info));
}

void gfx_wait(struct gfx_frame *frame) { VK(vkWaitForFences(device, 1, &frame->finished, VK_TRUE, UINT64_MAX)); }

bool gfx_is_finished(struct gfx_frame *frame) { return vkGetFenceStatus(device, frame->finished) == VK_SUCCESS; }

void gfx_begin_marker(struct gfx_frame *frame, const char *name) {
    begin_label(frame->commands, &(VkDebugUtilsLabelEXT){VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = name});
}

void gfx_end_marker(struct gfx_frame *frame) { end_label(frame->commands); }

void gfx_pass(struct gfx_frame *frame, const char *marker, int extra_ms) {
    gfx_begin_marker(frame, marker);
    fill(frame, ORDINARY_FILL_BYTES);
    for (int64_t ns = 0; ns < extra_ms * INT64_C(1000000); ns += fill_ns) fill_scratch(frame);
    gfx_end_marker(frame);
}

void gfx_use_new_pipelines(struct gfx_frame *frame, int ms) {
    for (int64_t ns = 0; ns < ms * INT64_C(1000000); ns += first_use_ns) use_new_pipeline(frame);
}

void gfx_create_pipelines(int ms) {
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) vkDestroyPipeline(device, create_pipeline(), NULL);
}

void gfx_allocate_memory(int ms) {
    // A real driver clears new memory. lavapipe only calls malloc, which this makes write every byte.
    mallopt(M_PERTURB, 0xff);
    for (int64_t end_ns = ns_after_ms(ms); now_ns() < end_ns;) vkFreeMemory(device, allocate(33 << 20), NULL);
    mallopt(M_PERTURB, 0);
}

void gfx_burden_overlay(int ms) {
    void *overlay = dlopen("liboverlay.so", RTLD_NOW | RTLD_NOLOAD);
    CHECK(overlay);
    *(int *)dlsym(overlay, "overlay_extra_ms") = ms;
}
