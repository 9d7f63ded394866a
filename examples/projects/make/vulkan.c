/* Runs the pipeline on the first Vulkan device, from SPIR-V that is embedded in the program.
 * `sarekc inspect kernels/develop.sarek` shows the plan that this follows: one launch, of the fused `develop_0`. */
#include <string.h>
#include <vulkan/vulkan.h>

#include "develop_vulkan.h"
#include "picture.h"

_Static_assert(develop_0_ARGS_ARE_PUSH_CONSTANTS, "the arguments have outgrown push constants");

enum { VECTORS = 2 };

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    uint32_t family;
} Gpu;

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    void* contents;
} Vector;

typedef struct {
    VkDescriptorSetLayout bindings;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} Kernel;

/* Whether the device has the extension. With no device, whether the loader has it. */
static int offers(VkPhysicalDevice physical, const char* name) {
    static VkExtensionProperties extensions[1024];
    uint32_t count = 1024;
    check((physical ? vkEnumerateDeviceExtensionProperties(physical, NULL, &count, extensions)
                    : vkEnumerateInstanceExtensionProperties(NULL, &count, extensions)) < 0, "listing extensions");
    while (count > 0 && strcmp(extensions[count - 1].extensionName, name) != 0) count--;
    return count > 0;
}

static Gpu open_gpu(void) {
    Gpu gpu = {0};
    /* The loader hides a driver that implements only the portable subset, such as MoltenVK, unless it is asked. */
    const char *const enumeration = "VK_KHR_portability_enumeration", *const subset = "VK_KHR_portability_subset";
    const int can_ask = offers(NULL, enumeration);
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = can_ask ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .enabledExtensionCount = can_ask, .ppEnabledExtensionNames = &enumeration,
        .pApplicationInfo = &(VkApplicationInfo){
            .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1}}, NULL, &gpu.instance));
    uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(gpu.instance, &count, &gpu.physical) < 0 || !count, "looking for a device");

    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(gpu.physical, &count, families);
    while (gpu.family < count && !(families[gpu.family].queueFlags & VK_QUEUE_COMPUTE_BIT)) gpu.family++;
    check(gpu.family == count, "looking for a compute queue");
    CHECK(vkCreateDevice(gpu.physical, &(VkDeviceCreateInfo){
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
        .enabledExtensionCount = offers(gpu.physical, subset), .ppEnabledExtensionNames = &subset,
        .pQueueCreateInfos = &(VkDeviceQueueCreateInfo){
            .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = gpu.family, .queueCount = 1,
            .pQueuePriorities = &(float){1}}}, NULL, &gpu.device));
    return gpu;
}

/* In memory that the host can read and write directly. */
static Vector make_vector(const Gpu* gpu, size_t size) {
    Vector vector;
    CHECK(vkCreateBuffer(gpu->device, &(VkBufferCreateInfo){
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT},
        NULL, &vector.buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties memories;
    vkGetBufferMemoryRequirements(gpu->device, vector.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(gpu->physical, &memories);
    /* Vulkan promises every buffer such a type. */
    const VkFlags shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (memories.memoryTypes[type].propertyFlags & shared) != shared) type++;
    CHECK(vkAllocateMemory(gpu->device, &(VkMemoryAllocateInfo){
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type},
        NULL, &vector.memory));
    CHECK(vkBindBufferMemory(gpu->device, vector.buffer, vector.memory, 0));
    CHECK(vkMapMemory(gpu->device, vector.memory, 0, size, 0, &vector.contents));
    return vector;
}

static Kernel load_kernel(VkDevice device) {
    Kernel kernel;
    VkDescriptorSetLayoutBinding bindings[VECTORS];
    for (uint32_t i = 0; i < VECTORS; i++) {
        bindings[i] = (VkDescriptorSetLayoutBinding){
            i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    CHECK(vkCreateDescriptorSetLayout(device, &(VkDescriptorSetLayoutCreateInfo){
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = VECTORS, .pBindings = bindings},
        NULL, &kernel.bindings));
    CHECK(vkCreatePipelineLayout(device, &(VkPipelineLayoutCreateInfo){
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &kernel.bindings,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, develop_0_ARGS_SIZE}},
        NULL, &kernel.layout));
    VkShaderModule shader;
    CHECK(vkCreateShaderModule(device, &(VkShaderModuleCreateInfo){
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = sizeof develop_0_spirv,
        .pCode = develop_0_spirv}, NULL, &shader));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &(VkComputePipelineCreateInfo){
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = kernel.layout,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = shader, .pName = "main"}}, NULL, &kernel.pipeline));
    vkDestroyShaderModule(device, shader, NULL);
    return kernel;
}

/* Launches the kernel and waits for it. `vectors` are in the order of their bindings. */
static void run(const Gpu* gpu, const Kernel* kernel, const Vector* vectors, const develop_plan* plan) {
    VkDescriptorPool sets;
    VkDescriptorSet set;
    CHECK(vkCreateDescriptorPool(gpu->device, &(VkDescriptorPoolCreateInfo){
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = 1,
        .pPoolSizes = &(VkDescriptorPoolSize){VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, VECTORS}}, NULL, &sets));
    CHECK(vkAllocateDescriptorSets(gpu->device, &(VkDescriptorSetAllocateInfo){
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = sets, .descriptorSetCount = 1,
        .pSetLayouts = &kernel->bindings}, &set));
    for (uint32_t i = 0; i < VECTORS; i++) {
        vkUpdateDescriptorSets(gpu->device, 1, &(VkWriteDescriptorSet){
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = set, .dstBinding = i, .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            .pBufferInfo = &(VkDescriptorBufferInfo){vectors[i].buffer, 0, VK_WHOLE_SIZE}}, 0, NULL);
    }

    VkCommandPool pool;
    VkCommandBuffer commands;
    CHECK(vkCreateCommandPool(gpu->device, &(VkCommandPoolCreateInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = gpu->family}, NULL, &pool));
    CHECK(vkAllocateCommandBuffers(gpu->device, &(VkCommandBufferAllocateInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1},
        &commands));
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, develop_0_ARGS_SIZE, &plan->args_0);
    vkCmdDispatch(commands, plan->grid_0.x, plan->grid_0.y, plan->grid_0.z);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
        &(VkMemoryBarrier){VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT},
        0, NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands));

    VkQueue queue;
    vkGetDeviceQueue(gpu->device, gpu->family, 0, &queue);
    CHECK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands},
        VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
    vkDestroyCommandPool(gpu->device, pool, NULL);
    vkDestroyDescriptorPool(gpu->device, sets, NULL);
}

int main(void) {
    const Gpu gpu = open_gpu();
    const Kernel kernel = load_kernel(gpu.device);
    Vector vectors[VECTORS];
    vectors[develop_0_raw_BINDING] = make_vector(&gpu, PIXELS * sizeof(float));
    vectors[develop_0_grey_BINDING] = make_vector(&gpu, PIXELS * sizeof(int32_t));
    take_picture(vectors[develop_0_raw_BINDING].contents);

    /* No kernel here uses warps, so their size does not matter. */
    const develop_args args = develop_pack(PIXELS, PIXELS, curve);
    develop_plan plan;
    check(!develop_make_plan(&args, 32, &plan), "planning");
    run(&gpu, &kernel, vectors, &plan);
    const int result = check_picture("Vulkan", vectors[develop_0_grey_BINDING].contents);

    for (int i = 0; i < VECTORS; i++) {
        vkDestroyBuffer(gpu.device, vectors[i].buffer, NULL);
        vkFreeMemory(gpu.device, vectors[i].memory, NULL);
    }
    vkDestroyPipeline(gpu.device, kernel.pipeline, NULL);
    vkDestroyPipelineLayout(gpu.device, kernel.layout, NULL);
    vkDestroyDescriptorSetLayout(gpu.device, kernel.bindings, NULL);
    vkDestroyDevice(gpu.device, NULL);
    vkDestroyInstance(gpu.instance, NULL);
    return result;
}
