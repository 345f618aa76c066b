// A Windows game that presents through Vulkan, and spends its time on both sides of Wine.
// Usage: game.exe PRESENTS [pause]. Frames 60, 120, ... are slow: they compute and sleep in turn.
#define VK_NO_PROTOTYPES
#define VK_USE_PLATFORM_WIN32_KHR
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define KEEP __attribute__((noinline))
#define CHECK(call) if ((call) < 0) fail(#call)
#define FUNCTIONS(F) \
    F(vkEnumeratePhysicalDevices) F(vkCreateWin32SurfaceKHR) F(vkCreateDevice) F(vkGetDeviceQueue) \
    F(vkGetPhysicalDeviceSurfaceCapabilitiesKHR) F(vkCreateSwapchainKHR) F(vkGetSwapchainImagesKHR) \
    F(vkCreateCommandPool) F(vkAllocateCommandBuffers) F(vkCreateFence) F(vkWaitForFences) \
    F(vkResetFences) F(vkAcquireNextImageKHR) F(vkBeginCommandBuffer) F(vkEndCommandBuffer) \
    F(vkCmdPipelineBarrier) F(vkCmdClearColorImage) F(vkQueueSubmit) F(vkQueuePresentKHR) \
    F(vkCmdBeginDebugUtilsLabelEXT) F(vkCmdEndDebugUtilsLabelEXT) F(vkDeviceWaitIdle) \
    F(vkCmdSetLineWidth)
#define DECLARE(name) static PFN_##name name;
#define LOAD(name) name = (PFN_##name)lookup(instance, #name);
FUNCTIONS(DECLARE)

static HWND window;
static HANDLE assets;
static VkDevice device;
static VkQueue queue;
static VkSwapchainKHR swapchain;
static VkImage images[16];
static VkCommandBuffer commands;
static VkFence fence;
static volatile unsigned long long sink;

static void fail(const char *what) {
    fprintf(stderr, "%s failed\n", what);
    ExitProcess(1);
}

static inline __attribute__((always_inline)) void compute(int steps) {
    unsigned long long state = sink;
    for (int i = 0; i < steps; i++) state = state * 6364136223846793005ull + (state >> 33); // hot line
    sink = state;
}

KEEP void step_physics(void) { compute(2000000); }
KEEP void plan_route(void) { compute(250000001); }
KEEP void lay_out_interface(void) { compute(500002); }
KEEP void decompress_sector(void) { compute(300003); }

KEEP void wait_for_autosave(void) {
    Sleep(300);
    sink++;
}

// Its time is in Wine's Unix code, both in the program and in the kernel.
KEEP void read_assets(void) {
    static char bytes[64];
    for (int i = 0; i < 300; i++) {
        DWORD count;
        OVERLAPPED place = {0};
        if (!ReadFile(assets, bytes, sizeof bytes, &count, &place)) fail("ReadFile");
    }
    sink++;
}

// The two reach Wine with the same stack pointer, so only their return addresses differ.
KEEP void rest(void) {
    Sleep(12);
    sink++;
}
KEEP void rest_in_even_frame(void) {
    rest();
    sink += 2;
}
KEEP void rest_in_odd_frame(void) {
    rest();
    sink += 3;
}

static LRESULT CALLBACK on_message(HWND target, UINT message, WPARAM first, LPARAM second) {
    if (message == WM_WINDOWPOSCHANGING) lay_out_interface();
    return DefWindowProcA(target, message, first, second);
}

// Wine's Unix side calls back into `on_message`.
KEEP void nudge_window(void) {
    SetWindowPos(window, NULL, 0, 0, 0, 0, SWP_NOMOVE | SWP_NOSIZE | SWP_NOZORDER | SWP_NOACTIVATE);
    MSG message;
    while (PeekMessageA(&message, NULL, 0, 0, PM_REMOVE)) DispatchMessageA(&message);
}

static DWORD WINAPI stream(void *started) {
    SetEvent(started);
    for (;;) {
        decompress_sector();
        Sleep(20);
    }
}

static void name_thread(HANDLE thread, const wchar_t *name) {
    typedef HRESULT(WINAPI * Setter)(HANDLE, PCWSTR);
    Setter set = (Setter)GetProcAddress(GetModuleHandleA("kernel32.dll"), "SetThreadDescription");
    set(thread, name);
}

KEEP void start_renderer(void) {
    WNDCLASSA class = {.lpfnWndProc = on_message, .lpszClassName = "game"};
    RegisterClassA(&class);
    window = CreateWindowA("game", "game", WS_POPUP | WS_VISIBLE, 0, 0, 160, 90, NULL, NULL, NULL, NULL);
    PFN_vkGetInstanceProcAddr lookup =
        (PFN_vkGetInstanceProcAddr)GetProcAddress(LoadLibraryA("vulkan-1.dll"), "vkGetInstanceProcAddr");
    if (!window || !lookup) fail("opening a window and Vulkan");

    const char *wanted[] = {"VK_KHR_surface", "VK_KHR_win32_surface", "VK_EXT_debug_utils", "VK_KHR_swapchain"};
    VkInstance instance;
    VkInstanceCreateInfo instance_info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                          .enabledExtensionCount = 3, .ppEnabledExtensionNames = wanted};
    CHECK(((PFN_vkCreateInstance)lookup(NULL, "vkCreateInstance"))(&instance_info, NULL, &instance));
    FUNCTIONS(LOAD)

    VkPhysicalDevice gpu;
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu));
    VkDeviceQueueCreateInfo queue_info = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                          .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                                      .pQueueCreateInfos = &queue_info, .enabledExtensionCount = 1,
                                      .ppEnabledExtensionNames = wanted + 3};
    CHECK(vkCreateDevice(gpu, &device_info, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);

    VkSurfaceKHR surface;
    VkSurfaceCapabilitiesKHR limits;
    VkWin32SurfaceCreateInfoKHR surface_info = {VK_STRUCTURE_TYPE_WIN32_SURFACE_CREATE_INFO_KHR, .hwnd = window};
    CHECK(vkCreateWin32SurfaceKHR(instance, &surface_info, NULL, &surface));
    CHECK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(gpu, surface, &limits));
    VkSwapchainCreateInfoKHR swapchain_info = {
        VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR, .surface = surface, .minImageCount = limits.minImageCount,
        .imageFormat = VK_FORMAT_B8G8R8A8_UNORM, .imageExtent = limits.currentExtent, .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT, .preTransform = limits.currentTransform,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR, .presentMode = VK_PRESENT_MODE_FIFO_KHR};
    CHECK(vkCreateSwapchainKHR(device, &swapchain_info, NULL, &swapchain));
    CHECK(vkGetSwapchainImagesKHR(device, swapchain, &(uint32_t){16}, images));

    VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                         .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    VkCommandBufferAllocateInfo buffer_info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandBufferCount = 1};
    CHECK(vkCreateCommandPool(device, &pool_info, NULL, &buffer_info.commandPool));
    CHECK(vkAllocateCommandBuffers(device, &buffer_info, &commands));
    CHECK(vkCreateFence(device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &fence));
}

static void wait_for_fence(void) {
    CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
    CHECK(vkResetFences(device, 1, &fence));
}

static void change_layout(VkImage image, VkImageLayout from, VkImageLayout to) {
    VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .oldLayout = from, .newLayout = to,
                                    .image = image, .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, all, all, 0, 0, NULL, 0, NULL, 1, &barrier);
}

static void begin_label(const char *name) {
    VkDebugUtilsLabelEXT label = {VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = name};
    vkCmdBeginDebugUtilsLabelEXT(commands, &label);
}

KEEP void draw(int number) {
    uint32_t index;
    CHECK(vkAcquireNextImageKHR(device, swapchain, UINT64_MAX, VK_NULL_HANDLE, fence, &index));
    wait_for_fence();
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    begin_label("scene");
    // Enough time in the driver that some samples are sure to fall there.
    for (int i = 0; i < 20000; i++) vkCmdSetLineWidth(commands, 1);
    change_layout(images[index], VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_GENERAL);
    begin_label("sky");
    vkCmdClearColorImage(commands, images[index], VK_IMAGE_LAYOUT_GENERAL,
                         &(VkClearColorValue){{0, 0, number % 100 / 100.f, 1}}, 1,
                         &(VkImageSubresourceRange){VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1});
    vkCmdEndDebugUtilsLabelEXT(commands);
    change_layout(images[index], VK_IMAGE_LAYOUT_GENERAL, VK_IMAGE_LAYOUT_PRESENT_SRC_KHR);
    vkCmdEndDebugUtilsLabelEXT(commands);
    CHECK(vkEndCommandBuffer(commands));
    VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK(vkQueueSubmit(queue, 1, &submit, fence));
    wait_for_fence();
    VkPresentInfoKHR present = {VK_STRUCTURE_TYPE_PRESENT_INFO_KHR, .swapchainCount = 1,
                                .pSwapchains = &swapchain, .pImageIndices = &index};
    CHECK(vkQueuePresentKHR(queue, &present));
}

// Frame N lies between presents N and N + 1.
KEEP void run_frame(int number) {
    draw(number);
    step_physics();
    nudge_window();
    read_assets();
    if (number % 120 == 60) plan_route();
    if (number % 120 == 0 && number > 0) wait_for_autosave();
    if (number % 2 == 0) rest_in_even_frame();
    if (number % 2 == 1) rest_in_odd_frame();
    sink++;
}

int main(int count, char **arguments) {
    char path[MAX_PATH];
    GetModuleFileNameA(NULL, path, sizeof path);
    assets = CreateFileA(path, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    start_renderer();
    name_thread(GetCurrentThread(), L"Game loop");
    // Wine passes a name on to Linux only once the thread has started.
    HANDLE started = CreateEventA(NULL, FALSE, FALSE, NULL);
    HANDLE streamer = CreateThread(NULL, 0, stream, started, 0, NULL);
    WaitForSingleObject(started, INFINITE);
    name_thread(streamer, L"Streaming");
    if (count > 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    for (int number = 0; number < atoi(arguments[1]); number++) run_frame(number);
    vkDeviceWaitIdle(device);
    return 0;
}
