/* Launches kernels on Vulkan with the entries that the header chooses. Both vectors lie in one buffer. */
#include <vulkan/vulkan.h>

#include "calls.h"
#include "program.h"
#include "program_vulkan.h"
#include "routines.h"

#define MAKE(function, type, tag, result, ...) \
    CHECK(function(device, &(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__}, NULL, &result) == VK_SUCCESS)

enum { ROOM = 1 << 26 };
static const VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;

static VkDevice device;
static VkBuffer buffer;
static VkPipelineLayout layout;
static VkDescriptorSet set;
static VkCommandBuffer commands;
static sarek_shape max_grid;
static char* contents;

static int32_t side(uint32_t limit) { return limit > INT32_MAX ? INT32_MAX : (int32_t)limit; }

static void set_up(void) {
    const VkFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkDescriptorSetLayoutBinding bindings[] = {
        {0, storage, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL}, {1, storage, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL}};
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memories;
    VkMemoryRequirements needs;
    VkDeviceMemory memory;
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool sets;
    VkCommandPool pool;
    uint32_t count = 1, type = 0;

    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    CHECK(vkCreateInstance(&wanted, NULL, &instance) == VK_SUCCESS);
    CHECK(vkEnumeratePhysicalDevices(instance, &count, &physical) >= 0 && count == 1);
    vkGetPhysicalDeviceProperties(physical, &properties);
    const uint32_t* most = properties.limits.maxComputeWorkGroupCount;
    max_grid = sarek_make_shape(side(most[0]), side(most[1]), side(most[2]));
    const VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo opened = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    CHECK(vkCreateDevice(physical, &opened, NULL, &device) == VK_SUCCESS);

    MAKE(vkCreateBuffer, VkBufferCreateInfo, BUFFER_CREATE_INFO, buffer,
         .size = 2 * ROOM, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(physical, &memories);
    while (!(needs.memoryTypeBits & 1u << type) || ~memories.memoryTypes[type].propertyFlags & visible) type++;
    MAKE(vkAllocateMemory, VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, memory,
         .allocationSize = needs.size, .memoryTypeIndex = type);
    CHECK(vkBindBufferMemory(device, buffer, memory, 0) == VK_SUCCESS);
    CHECK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void**)&contents) == VK_SUCCESS);

    MAKE(vkCreateDescriptorSetLayout, VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO, set_layout,
         .bindingCount = 2, .pBindings = bindings);
    MAKE(vkCreatePipelineLayout, VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, layout,
         .setLayoutCount = 1, .pSetLayouts = &set_layout, .pushConstantRangeCount = 1,
         .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, 12});
    MAKE(vkCreateDescriptorPool, VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, sets,
         .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &(VkDescriptorPoolSize){storage, 2});
    const VkDescriptorSetAllocateInfo one_set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, sets, 1, &set_layout};
    CHECK(vkAllocateDescriptorSets(device, &one_set, &set) == VK_SUCCESS);
    MAKE(vkCreateCommandPool, VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, pool,
         .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT);
    const VkCommandBufferAllocateInfo one_list = {
        VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    CHECK(vkAllocateCommandBuffers(device, &one_list, &commands) == VK_SUCCESS);
}

static void launch(sarek_module code, sarek_shape grid, const void* args, const uint64_t* offsets) {
    const VkDescriptorBufferInfo ranges[] = {{buffer, offsets[0], ROOM / 2}, {buffer, offsets[1], ROOM / 2}};
    const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, NULL, set, 0, 0, 2, storage, NULL, ranges, NULL};
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL, 0, NULL};
    const VkMemoryBarrier written = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    const VkSubmitInfo work = {VK_STRUCTURE_TYPE_SUBMIT_INFO, NULL, 0, NULL, NULL, 1, &commands, 0, NULL};
    VkComputePipelineCreateInfo wanted = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, NULL, 0, VK_SHADER_STAGE_COMPUTE_BIT, NULL, "main", NULL}};
    VkPipeline pipeline;
    VkQueue queue;

    MAKE(vkCreateShaderModule, VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, wanted.stage.module,
         .codeSize = code.size, .pCode = code.words);
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &wanted, NULL, &pipeline) == VK_SUCCESS);
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    CHECK(vkBeginCommandBuffer(commands, &begin) == VK_SUCCESS);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, 12, args);
    vkCmdDispatch(commands, (uint32_t)grid.x, (uint32_t)grid.y, (uint32_t)grid.z);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &written, 0, NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands) == VK_SUCCESS);
    vkGetDeviceQueue(device, 0, 0, &queue);
    CHECK(vkQueueSubmit(queue, 1, &work, VK_NULL_HANDLE) == VK_SUCCESS && vkQueueWaitIdle(queue) == VK_SUCCESS);
    vkDestroyPipeline(device, pipeline, NULL);
    vkDestroyShaderModule(device, wanted.stage.module, NULL);
}

int main(void) {
    Call call;
    set_up();
    while (read_call(&call)) {
        const uint64_t offsets[] = {call.x_skew, ROOM + call.y_skew};
        int32_t* y = (int32_t*)(contents + offsets[1]);
        const char* status = "unknown";
        fill(&call, (int32_t*)(contents + offsets[0]), y);
#define CALL_KERNEL(k) \
        if (strcmp(call.name, #k) == 0) { \
            const k##_args args = k##_pack(call.x_len, call.y_len, call.n); \
            const sarek_choice choice = k##_vulkan_choose(&args, offsets, &max_grid, 32, 0); \
            const sarek_shape grid = choice.grid, block = choice.block; \
            CHECK(sizeof k##_spirv_entries == k##_vulkan_ENTRIES * sizeof(sarek_module)); \
            status = grid.x >= 0 ? "done" : "shape"; \
            if (grid.x >= 0 && !sarek_is_empty(grid)) { \
                print_launch(k##_vulkan_entry(choice.entry).name + sizeof "program", (size_t)grid.x, (size_t)grid.y, \
                             (size_t)grid.z, (size_t)block.x, (size_t)block.y, (size_t)block.z); \
                launch(k##_spirv_entries[choice.entry], grid, &args, offsets); \
            } \
        }
        KERNELS(CALL_KERNEL)
        print_outcome(status, &call, y);
    }
    return 0;
}
