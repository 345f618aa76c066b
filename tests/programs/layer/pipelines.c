// Creates a pipeline of each sort that the layer tells apart, and prints the hash that Fossilize
// would give the module without a name. The harness writes the headers with the shaders.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#include "fragment.h"
#include "named.h"
#include "plain.h"
#include "vertex.h"

#define VK(call) ((call) >= 0 ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))
#define MODULE_INFO(code) \
    (&(VkShaderModuleCreateInfo){VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = sizeof code, .pCode = code})

static VkDevice device;
static VkPipelineLayout layout;

static VkPipelineShaderStageCreateInfo stage(VkShaderStageFlagBits stage, const VkShaderModuleCreateInfo *info) {
    VkShaderModule module;
    VK(vkCreateShaderModule(device, info, NULL, &module));
    return (VkPipelineShaderStageCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = stage,
                                             .module = module, .pName = "main"};
}

static VkComputePipelineCreateInfo compute(const VkShaderModuleCreateInfo *info) {
    return (VkComputePipelineCreateInfo){VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = stage(VK_SHADER_STAGE_COMPUTE_BIT, info), .layout = layout};
}

// Its module is destroyed at once, as Vulkan allows.
static VkPipeline library(VkGraphicsPipelineLibraryFlagsEXT subset, VkPipelineShaderStageCreateInfo shader) {
    VkPipelineRenderingCreateInfo rendering = {VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO};
    VkGraphicsPipelineLibraryCreateInfoEXT part = {VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT,
                                                   &rendering, subset};
    VkGraphicsPipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO, &part, VK_PIPELINE_CREATE_LIBRARY_BIT_KHR, 1, &shader,
        .pVertexInputState = &(VkPipelineVertexInputStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO},
        .pInputAssemblyState = &(VkPipelineInputAssemblyStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO, .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST},
        .pViewportState = &(VkPipelineViewportStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, NULL, 0,
            1, &(VkViewport){0, 0, 8, 8, 0, 1}, 1, &(VkRect2D){{0, 0}, {8, 8}}},
        .pRasterizationState = &(VkPipelineRasterizationStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1},
        .pMultisampleState = &(VkPipelineMultisampleStateCreateInfo){
            VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT},
        .pDepthStencilState = &(VkPipelineDepthStencilStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO},
        .pColorBlendState = &(VkPipelineColorBlendStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO},
        .layout = layout,
    };
    VkPipeline pipeline;
    VK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    vkDestroyShaderModule(device, shader.module, NULL);
    return pipeline;
}

static void open_device(VkInstance instance) {
    VkPhysicalDevice gpu;
    VK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu));
    // Debian 12's headers do not have shader objects, so these are the specification's numbers.
    struct {
        VkStructureType type;
        void *next;
        VkBool32 shader_object;
    } objects = {1000482000, NULL, VK_TRUE};
    VkPhysicalDeviceGraphicsPipelineLibraryFeaturesEXT libraries = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT, &objects, VK_TRUE};
    VkPhysicalDeviceVulkan13Features core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &libraries,
                                             .dynamicRendering = VK_TRUE};
    const char *extensions[] = {"VK_KHR_pipeline_library", "VK_EXT_graphics_pipeline_library", "VK_EXT_shader_object"};
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VK(vkCreateDevice(gpu, &(VkDeviceCreateInfo){VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &core, 0, 1, &queue,
                      .enabledExtensionCount = 3, .ppEnabledExtensionNames = extensions}, NULL, &device));
    VK(vkCreatePipelineLayout(device, &(VkPipelineLayoutCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO}, NULL, &layout));
}

static void create_shader_object(void) {
    struct {
        VkStructureType type;
        const void *next;
        uint32_t flags, stage, next_stage, code_type;
        size_t code_size;
        const void *code;
        const char *name;
        const void *rest[5];
    } info = {1000482002, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .code_type = 1, sizeof named, named, "main"};
    VkResult (*create)(VkDevice, uint32_t, const void *, const void *, uint64_t *) =
        (void *)vkGetDeviceProcAddr(device, "vkCreateShadersEXT");
    VK(create(device, 1, &info, NULL, &(uint64_t){0}));
}

int main(void) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstance instance;
    VK(vkCreateInstance(&(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application,
                        .enabledExtensionCount = 1, .ppEnabledExtensionNames = &(const char *){"VK_EXT_debug_utils"}}, NULL, &instance));
    open_device(instance);
    VkPipelineCache cache;
    VK(vkCreatePipelineCache(device, &(VkPipelineCacheCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO}, NULL, &cache));

    // One with a debug name, and with the game's own request for feedback.
    VkPipelineCreationFeedback feedback = {0};
    VkComputePipelineCreateInfo bloom = compute(MODULE_INFO(plain));
    bloom.pNext = &(VkPipelineCreationFeedbackCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO, NULL, &feedback};
    VkPipeline pipelines[2];
    VK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &bloom, NULL, pipelines));
    if (!(feedback.flags & VK_PIPELINE_CREATION_FEEDBACK_VALID_BIT)) return 1;
    VkDebugUtilsObjectNameInfoEXT name = {VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT, NULL, VK_OBJECT_TYPE_PIPELINE,
                                          (uint64_t)pipelines[0], "bloom"};
    VK(((PFN_vkSetDebugUtilsObjectNameEXT)vkGetInstanceProcAddr(instance, "vkSetDebugUtilsObjectNameEXT"))(device, &name));

    VkComputePipelineCreateInfo batch[] = {compute(MODULE_INFO(named)), compute(MODULE_INFO(plain))};
    VK(vkCreateComputePipelines(device, cache, 2, batch, NULL, pipelines));

    VkPipeline parts[] = {
        library(VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT | VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT,
                stage(VK_SHADER_STAGE_VERTEX_BIT, MODULE_INFO(vertex))),
        library(VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT | VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT,
                stage(VK_SHADER_STAGE_FRAGMENT_BIT, MODULE_INFO(fragment))),
    };
    VkPipelineLibraryCreateInfoKHR link = {VK_STRUCTURE_TYPE_PIPELINE_LIBRARY_CREATE_INFO_KHR, NULL, 2, parts};
    VK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1,
                                 &(VkGraphicsPipelineCreateInfo){VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO, &link, .layout = layout},
                                 NULL, pipelines));
    create_shader_object();

    uint64_t hash = 0xcbf29ce484222325;
    for (size_t word = 0; word < sizeof plain / 4; word++) hash = hash * 0x100000001b3 ^ plain[word];
    printf("%016" PRIx64 "\n", hash * 0x100000001b3);
}
