/* Records every frame with several frames in flight, as a renderer does, and into a chain of its own features. */
#include "tracing.h"

#include "calls_vulkan_launcher.h"
#include "device.h"

enum { IN_FLIGHT = 3, FRAMES = 30, CALLS = 20, ROUNDS = 30, LENGTH = 64, BYTES = 4 * LENGTH };

static calls_vulkan_kernels kernels;

static int32_t* vector(int number) { return (int32_t*)(void*)(contents + number * BYTES); }

static VkDescriptorBufferInfo bytes_of(int number) { return part((VkDeviceSize)number * BYTES, BYTES); }

static int32_t mixed(int32_t y, int32_t a) {
    for (int32_t i = 1; i <= ROUNDS; i++) y = (3 * y + i + a) & 65535;
    return y;
}

/* Each frame needs more than one pool of sets, and more than one buffer of argument blocks. */
static void record_frame(VkCommandBuffer commands, int slot, int32_t* expected, int frame) {
    for (int call = 0; call < CALLS; call++) {
        const calls_many m = {.p = {.a = frame * CALLS + call}};
        OK(mixes_record(commands, &kernels, bytes_of(slot), LENGTH, m, ROUNDS, sarek_vulkan_whole(VK_NULL_HANDLE)));
        OK(add_record(commands, &kernels, bytes_of(slot), LENGTH, bytes_of(IN_FLIGHT + slot), LENGTH, frame));
        *expected = mixed(*expected, m.p.a);
    }
    OK(vkEndCommandBuffer(commands));
}

static void run_frames(void) {
    VkCommandBuffer commands[IN_FLIGHT];
    VkFence fences[IN_FLIGHT];
    int32_t expected[IN_FLIGHT] = {0};
    int made = 0;
    for (int frame = 0; frame < FRAMES + IN_FLIGHT; frame++) {
        const int slot = frame % IN_FLIGHT;
        if (frame == IN_FLIGHT) made = noted.pools + noted.allocations + noted.pipelines;
        if (frame >= IN_FLIGHT) {
            OK(vkWaitForFences(device, 1, &fences[slot], VK_TRUE, UINT64_MAX));
            CHECK(vector(slot)[LENGTH - 1] == expected[slot] && vector(IN_FLIGHT + slot)[0] == expected[slot] + frame - IN_FLIGHT);
            vkDestroyFence(device, fences[slot], NULL);
            calls_vulkan_recycle(&kernels, commands[slot]);
        }
        if (frame >= FRAMES) continue;
        /* Some frames use their command buffer again, and others get a new one. */
        commands[slot] = frame >= IN_FLIGHT && frame % 2 ? begin_again(commands[slot]) : begin();
        record_frame(commands[slot], slot, &expected[slot], frame);
        OK(vkCreateFence(device, &(VkFenceCreateInfo){TYPE(FENCE_CREATE_INFO)}, NULL, &fences[slot]));
        submit(commands[slot], fences[slot]);
    }
    CHECK(made > 4 * IN_FLIGHT && made == noted.pools + noted.allocations + noted.pipelines);
}

/* The host's own transfers need no barriers around a call, and a command buffer can be submitted again. */
static void run_between_transfers(void) {
    const VkCommandBuffer commands = begin();
    memset(contents, 0, 3 * BYTES);
    vkCmdFillBuffer(commands, buffer, 0, BYTES, 5);
    OK(add_into_record(commands, &kernels, bytes_of(0), LENGTH, bytes_of(1), LENGTH));
    vkCmdCopyBuffer(commands, buffer, buffer, 1, &(VkBufferCopy){BYTES, 2 * BYTES, BYTES});
    OK(add_into_record(commands, &kernels, bytes_of(2), LENGTH, bytes_of(1), LENGTH));
    finish(commands);
    CHECK(vector(1)[7] == 10);
    submit(commands, VK_NULL_HANDLE);
    OK(vkQueueWaitIdle(queue));
    CHECK(vector(1)[7] == 30);
    calls_vulkan_recycle(&kernels, VK_NULL_HANDLE);
}

static void run_without_barriers(void) {
    const VkCommandBuffer commands = begin();
    trace[0] = 0;
    kernels.omits_barriers = 1;
    OK(add_record(commands, &kernels, bytes_of(0), LENGTH, bytes_of(1), LENGTH, 1));
    OK(add_record(commands, &kernels, bytes_of(0), LENGTH, bytes_of(2), LENGTH, 2));
    kernels.omits_barriers = 0;
    OK(add_into_record(commands, &kernels, bytes_of(1), LENGTH, bytes_of(2), LENGTH));
    finish(commands);
    CHECK(strcmp(trace, "DD|D|") == 0 && vector(2)[0] == 13);
}

static VkDeviceCreateInfo request_with_own_features(sarek_vulkan_features* features) {
    static const char* const extensions[] = {"VK_KHR_8bit_storage"};
    static VkPhysicalDeviceVulkan12Features newer = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .timelineSemaphore = VK_TRUE};
    static VkPhysicalDevice16BitStorageFeatures storage = {TYPE(PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES), .pNext = &newer};
    static const VkPhysicalDeviceFeatures core = {.robustBufferAccess = VK_TRUE};
    VkDeviceCreateInfo request = {TYPE(DEVICE_CREATE_INFO), .pNext = &storage, .pEnabledFeatures = &core,
        .enabledExtensionCount = 1, .ppEnabledExtensionNames = extensions};
    features->wanted |= SAREK_VULKAN_shaderInt64 | SAREK_VULKAN_storageBuffer8BitAccess | SAREK_VULKAN_storageBuffer16BitAccess
        | SAREK_VULKAN_computeFullSubgroups;
    for (int twice = 0; twice < 2; twice++) OK(sarek_vulkan_enable(features, &request));
    const VkPhysicalDeviceSubgroupSizeControlFeatures* added = request.pNext;
    CHECK(added->pNext == &storage && added->computeFullSubgroups && !added->subgroupSizeControl);
    CHECK(newer.storageBuffer8BitAccess && newer.timelineSemaphore && storage.storageBuffer16BitAccess);
    CHECK(request.pEnabledFeatures->shaderInt64 && request.pEnabledFeatures->robustBufferAccess);
    CHECK(request.enabledExtensionCount == 2 && !request.pEnabledFeatures->shaderFloat64);
    return request;
}

int main(void) {
    find_device(VK_API_VERSION_1_2);
    sarek_vulkan_features features = sarek_vulkan_query(instance, physical);
    CHECK(!calls_vulkan_require(&features) && features.wanted == 0);
    open_device(request_with_own_features(&features), 2 * IN_FLIGHT * BYTES);
    memset(contents, 0, 2 * IN_FLIGHT * BYTES);
    OK(calls_vulkan_create(&features, device, &kernels));
    run_frames();
    run_between_transfers();
    run_without_barriers();
    calls_vulkan_destroy(&kernels);
    close_device();
    return 0;
}
