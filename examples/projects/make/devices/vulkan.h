/* The first Vulkan device, with a command buffer that is ready to record. It owns the buffers that it makes.
 * Include this after a launcher, which declares `sarek_vulkan_features`. */
#ifndef DEVICE_H
#define DEVICE_H

#include <string.h>

#include "check.h"

enum { MOST_BUFFERS = 8 };

typedef VkDescriptorBufferInfo Buffer;

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    sarek_vulkan_features features;
    uint32_t family;
    VkDevice handle;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkBuffer buffers[MOST_BUFFERS];
    VkDeviceMemory memories[MOST_BUFFERS];
    int buffer_count;
} Device;

static inline VkInstance create_instance(void) {
    VkInstance instance;
    const VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    if (vkCreateInstance(&info, NULL, &instance) == VK_SUCCESS) return instance;
    /* The loader hides a driver that implements only the portable subset, such as MoltenVK, unless it is asked. */
    const char* extension = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &extension;
    CHECK(vkCreateInstance(&info, NULL, &instance));
    return instance;
}

static inline uint32_t compute_family(VkPhysicalDevice physical) {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    check(family == count, "looking for a compute queue");
    return family;
}

/* `require` is a launcher's function, which asks for the features that its kernels need. */
static inline Device open_device(const char* (*require)(sarek_vulkan_features*)) {
    Device device = {.instance = create_instance()};
    uint32_t count = 1;
    check(vkEnumeratePhysicalDevices(device.instance, &count, &device.physical) < 0 || !count, "looking for a device");
    device.features = sarek_vulkan_query(device.instance, device.physical);
    const char* why_not = require(&device.features);
    if (why_not) refuse(why_not);

    device.family = compute_family(device.physical);
    const VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = device.family, .queueCount = 1,
        .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    CHECK(sarek_vulkan_enable(&device.features, &info));
    CHECK(vkCreateDevice(device.physical, &info, NULL, &device.handle));

    const VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = device.family};
    CHECK(vkCreateCommandPool(device.handle, &pool, NULL, &device.pool));
    const VkCommandBufferAllocateInfo commands = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = device.pool, .commandBufferCount = 1};
    CHECK(vkAllocateCommandBuffers(device.handle, &commands, &device.commands));
    const VkCommandBufferBeginInfo beginning = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CHECK(vkBeginCommandBuffer(device.commands, &beginning));
    return device;
}

static inline Buffer make_buffer(Device* device, size_t size, VkMemoryPropertyFlags wanted) {
    check(device->buffer_count == MOST_BUFFERS, "making one more buffer");
    const int i = device->buffer_count++;
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    CHECK(vkCreateBuffer(device->handle, &info, NULL, &device->buffers[i]));

    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties offered;
    vkGetBufferMemoryRequirements(device->handle, device->buffers[i], &needs);
    vkGetPhysicalDeviceMemoryProperties(device->physical, &offered);
    /* Vulkan promises every buffer a type that is local to the device, and one that is coherent with the host. */
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (wanted & ~offered.memoryTypes[type].propertyFlags)) type++;
    const VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type};
    CHECK(vkAllocateMemory(device->handle, &memory, NULL, &device->memories[i]));
    CHECK(vkBindBufferMemory(device->handle, device->buffers[i], device->memories[i], 0));
    return (Buffer){device->buffers[i], 0, size};
}

static inline Buffer allocate(Device* device, size_t size) {
    return make_buffer(device, size, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

/* Copies between the host's bytes and a buffer. One of `from` and `to` is NULL, and stands for the buffer. */
static inline void copy(const Device* device, Buffer buffer, const void* from, void* to, size_t size) {
    int i = 0;
    while (device->buffers[i] != buffer.buffer) i++;
    void* contents;
    CHECK(vkMapMemory(device->handle, device->memories[i], 0, size, 0, &contents));
    memcpy(to ? to : contents, from ? from : contents, size);
    vkUnmapMemory(device->handle, device->memories[i]);
}

/* This memory is the host's, which keeps the example short. A discrete GPU is faster with a copy in its own. */
static inline Buffer upload(Device* device, const void* bytes, size_t size) {
    const VkMemoryPropertyFlags shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const Buffer buffer = make_buffer(device, size, shared);
    copy(device, buffer, bytes, NULL, size);
    return buffer;
}

static inline void download(const Device* device, Buffer uploaded, void* bytes, size_t size) {
    copy(device, uploaded, NULL, bytes, size);
}

/* Submits what was recorded, and waits for it. */
static inline void run_commands(const Device* device) {
    VkQueue queue;
    vkGetDeviceQueue(device->handle, device->family, 0, &queue);
    const VkSubmitInfo submission = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &device->commands};
    CHECK(vkEndCommandBuffer(device->commands));
    CHECK(vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
}

static inline void close_device(const Device* device) {
    for (int i = 0; i < device->buffer_count; i++) {
        vkDestroyBuffer(device->handle, device->buffers[i], NULL);
        vkFreeMemory(device->handle, device->memories[i], NULL);
    }
    vkDestroyCommandPool(device->handle, device->pool, NULL);
    vkDestroyDevice(device->handle, NULL);
    vkDestroyInstance(device->instance, NULL);
}

#endif
