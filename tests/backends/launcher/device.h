/* A Vulkan device with one mapped buffer, for the hosts of these tests. */
#include <vulkan/vulkan.h>

#include "../header/check.h"

#define OK(call) CHECK((call) == VK_SUCCESS)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkCommandPool command_pool;
static VkBuffer buffer;
static VkDeviceMemory buffer_memory;
static char* contents;

/* Takes a discrete GPU if there is one, as `sarekc run` does. */
static inline void find_device(uint32_t version) {
    const VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = version};
    VkPhysicalDevice all[16];
    uint32_t count = 16;
    OK(vkCreateInstance(&(VkInstanceCreateInfo){TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application}, NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &count, all) >= 0 && count > 0);
    physical = all[0];
    while (count--) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(all[count], &properties);
        if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) physical = all[count];
    }
}

static inline VkDeviceCreateInfo with_a_queue(VkDeviceCreateInfo request) {
    static const float priority = 1;
    static const VkDeviceQueueCreateInfo first = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = &priority};
    request.queueCreateInfoCount = 1;
    request.pQueueCreateInfos = &first;
    return request;
}

static inline void furnish_device(size_t size) {
    const VkFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkFlags usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    VkPhysicalDeviceMemoryProperties types;
    VkMemoryRequirements needs;
    uint32_t type = 0;
    vkGetDeviceQueue(device, 0, 0, &queue);
    OK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){
        TYPE(COMMAND_POOL_CREATE_INFO), .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT}, NULL, &command_pool));
    OK(vkCreateBuffer(device, &(VkBufferCreateInfo){TYPE(BUFFER_CREATE_INFO), .size = size, .usage = usage}, NULL, &buffer));
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(physical, &types);
    while (!(needs.memoryTypeBits >> type & 1) || ~types.memoryTypes[type].propertyFlags & mappable) type++;
    OK(vkAllocateMemory(device, &(VkMemoryAllocateInfo){
        TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size, .memoryTypeIndex = type}, NULL, &buffer_memory));
    OK(vkBindBufferMemory(device, buffer, buffer_memory, 0));
    OK(vkMapMemory(device, buffer_memory, 0, size, 0, (void**)&contents));
}

static inline void open_device(VkDeviceCreateInfo request, size_t size) {
    request = with_a_queue(request);
    OK(vkCreateDevice(physical, &request, NULL, &device));
    furnish_device(size);
}

/* The validation layer reports whatever is left on the device. */
static inline void close_device(void) {
    vkDestroyCommandPool(device, command_pool, NULL);
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, buffer_memory, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}

static inline VkDescriptorBufferInfo part(VkDeviceSize offset, VkDeviceSize size) {
    return (VkDescriptorBufferInfo){buffer, offset, size};
}

static inline VkCommandBuffer begin_again(VkCommandBuffer commands) {
    OK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    return commands;
}

static inline VkCommandBuffer begin(void) {
    VkCommandBuffer commands;
    OK(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){
        TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = command_pool, .commandBufferCount = 1}, &commands));
    return begin_again(commands);
}

static inline void submit(VkCommandBuffer commands, VkFence fence) {
    OK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands}, fence));
}

static inline void finish(VkCommandBuffer commands) {
    OK(vkEndCommandBuffer(commands));
    submit(commands, VK_NULL_HANDLE);
    OK(vkQueueWaitIdle(queue));
}
