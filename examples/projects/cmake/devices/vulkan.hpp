// The first Vulkan device, with a command buffer that is ready to record. It owns the buffers that it makes.
// Include this after a launcher, which declares `sarek_vulkan_features`.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "check.hpp"

class Device {
public:
    VkDevice handle;
    VkCommandBuffer commands;
    sarek_vulkan_features features;

    // `require` is a launcher's function, which asks for the features that its kernels need.
    explicit Device(const char* (*require)(sarek_vulkan_features*)) {
        create_instance();
        uint32_t count = 1;
        check(vkEnumeratePhysicalDevices(instance, &count, &physical) < 0 || count == 0, "looking for a device");
        features = sarek_vulkan_query(instance, physical);
        if (const char* why_not = require(&features)) refuse(why_not);
        create_device();
        begin_commands();
    }

    Device(const Device&) = delete;

    ~Device() {
        for (const auto& [buffer, memory] : memories) {
            vkDestroyBuffer(handle, buffer, nullptr);
            vkFreeMemory(handle, memory, nullptr);
        }
        vkDestroyCommandPool(handle, pool, nullptr);
        vkDestroyDevice(handle, nullptr);
        vkDestroyInstance(instance, nullptr);
    }

    // Vulkan has no empty buffers.
    VkDescriptorBufferInfo allocate(size_t size, VkMemoryPropertyFlags wanted = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) {
        auto info = make<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
        info.size = std::max<size_t>(size, 16);
        info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
        VkBuffer buffer;
        CHECK(vkCreateBuffer(handle, &info, nullptr, &buffer));

        VkMemoryRequirements needs;
        VkPhysicalDeviceMemoryProperties offered;
        vkGetBufferMemoryRequirements(handle, buffer, &needs);
        vkGetPhysicalDeviceMemoryProperties(physical, &offered);
        auto memory = make<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
        memory.allocationSize = needs.size;
        // Vulkan promises every buffer a type that is local to the device, and one that is coherent with the host.
        uint32_t& type = memory.memoryTypeIndex;
        while (!(needs.memoryTypeBits >> type & 1) || (wanted & ~offered.memoryTypes[type].propertyFlags)) type++;
        CHECK(vkAllocateMemory(handle, &memory, nullptr, &memories[buffer]));
        CHECK(vkBindBufferMemory(handle, buffer, memories[buffer], 0));
        return {buffer, 0, info.size};
    }

    // This memory is the host's, which keeps the example short. A discrete GPU is faster with a copy in its own.
    template <class T>
    VkDescriptorBufferInfo upload(const std::vector<T>& values) {
        const auto shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
        const auto range = allocate(values.size() * sizeof(T), shared);
        CHECK(vkMapMemory(handle, memories[range.buffer], 0, VK_WHOLE_SIZE, 0, &contents[range.buffer]));
        std::copy(values.begin(), values.end(), static_cast<T*>(contents[range.buffer]));
        return range;
    }

    template <class T>
    void download(VkDescriptorBufferInfo uploaded, std::vector<T>& values) {
        std::copy_n(static_cast<const T*>(contents.at(uploaded.buffer)), values.size(), values.begin());
    }

    // Submits what was recorded, and waits for it.
    void run_commands() {
        VkQueue queue;
        vkGetDeviceQueue(handle, family, 0, &queue);
        auto submission = make<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
        submission.commandBufferCount = 1;
        submission.pCommandBuffers = &commands;
        CHECK(vkEndCommandBuffer(commands));
        CHECK(vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE));
        CHECK(vkQueueWaitIdle(queue));
    }

private:
    VkInstance instance;
    VkPhysicalDevice physical;
    uint32_t family = 0;
    VkCommandPool pool;
    std::map<VkBuffer, VkDeviceMemory> memories;
    std::map<VkBuffer, void*> contents;

    template <class Info>
    static Info make(VkStructureType type) {
        Info info{};
        info.sType = type;
        return info;
    }

    void create_instance() {
        auto application = make<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
        application.apiVersion = VK_API_VERSION_1_1;
        auto info = make<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
        info.pApplicationInfo = &application;
        if (vkCreateInstance(&info, nullptr, &instance) == VK_SUCCESS) return;
        // The loader hides a driver that implements only the portable subset, such as MoltenVK, unless it is asked.
        const char* extension = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
        info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
        info.enabledExtensionCount = 1;
        info.ppEnabledExtensionNames = &extension;
        CHECK(vkCreateInstance(&info, nullptr, &instance));
    }

    void create_device() {
        VkQueueFamilyProperties families[16];
        uint32_t count = 16;
        vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
        while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
        check(family == count, "looking for a compute queue");

        const float priority = 1;
        auto queue = make<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
        queue.queueFamilyIndex = family;
        queue.queueCount = 1;
        queue.pQueuePriorities = &priority;
        auto info = make<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
        info.queueCreateInfoCount = 1;
        info.pQueueCreateInfos = &queue;
        CHECK(sarek_vulkan_enable(&features, &info));
        CHECK(vkCreateDevice(physical, &info, nullptr, &handle));
    }

    void begin_commands() {
        auto pool_info = make<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
        pool_info.queueFamilyIndex = family;
        CHECK(vkCreateCommandPool(handle, &pool_info, nullptr, &pool));
        auto info = make<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
        info.commandPool = pool;
        info.commandBufferCount = 1;
        CHECK(vkAllocateCommandBuffers(handle, &info, &commands));
        const auto beginning = make<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
        CHECK(vkBeginCommandBuffer(commands, &beginning));
    }
};
