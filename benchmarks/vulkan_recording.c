/* Times the recording of a loop of launches: by the Vulkan launcher, and by hand. See vulkan_recording.py. */
#define _POSIX_C_SOURCE 199309L
#include <time.h>

#include "loops_vulkan_launcher.h"
#include "device.h"

enum { LENGTH = 1024, BYTES = 4 * LENGTH, LAUNCHES = 10000, REPEATS = 41 };

static loops_vulkan_kernels kernels;
static VkDescriptorSet sets[2];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

/* The hand-written loop borrows the launcher's pipeline, and has its two descriptor sets made beforehand. */
static void make_sets(const sarek_vulkan_entry* entry, VkDescriptorPool* pool) {
    const VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    OK(vkCreateDescriptorPool(device, &(VkDescriptorPoolCreateInfo){
        TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 2, .poolSizeCount = 1, .pPoolSizes = &(VkDescriptorPoolSize){storage, 4}}, NULL, pool));
    for (uint32_t i = 0; i < 2; i++) {
        const VkDescriptorBufferInfo buffers[] = {part(i * BYTES, BYTES), part((1 - i) * BYTES, BYTES)};
        OK(vkAllocateDescriptorSets(device, &(VkDescriptorSetAllocateInfo){
            TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = *pool, .descriptorSetCount = 1, .pSetLayouts = &entry->set_layout}, &sets[i]));
        vkUpdateDescriptorSets(device, 1, &(VkWriteDescriptorSet){
            TYPE(WRITE_DESCRIPTOR_SET), .dstSet = sets[i], .descriptorCount = 2, .descriptorType = storage, .pBufferInfo = buffers}, 0, NULL);
    }
}

/* It binds the pipeline once, and pushes the arguments only when they change. */
static void record_by_hand(VkCommandBuffer commands, const sarek_vulkan_entry* entry, int reads_counter) {
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    const VkMemoryBarrier barrier = {
        TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT, .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, entry->pipelines->pipeline);
    for (int i = 0; i < LAUNCHES; i++) {
        const step_args args = step_pack(LENGTH, LENGTH, reads_counter ? i + 2 : 1);
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, entry->layout, 0, 1, &sets[i % 2], 0, NULL);
        if (reads_counter || i == 0) vkCmdPushConstants(commands, entry->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof args, &args);
        vkCmdDispatch(commands, LENGTH / 256, 1, 1);
        vkCmdPipelineBarrier(commands, stage, stage, 0, 1, &barrier, 0, NULL, 0, NULL);
    }
}

static void record_by_launcher(VkCommandBuffer commands, int reads_counter) {
    loops_vulkan_recycle(&kernels, commands);
    OK((reads_counter ? counted_record : alike_record)(
        commands, &kernels, part(0, BYTES), LENGTH, part(BYTES, BYTES), LENGTH, LAUNCHES / 2, part(0, 0)));
}

int main(void) {
    VkDeviceCreateInfo request = {TYPE(DEVICE_CREATE_INFO)};
    VkDescriptorPool pool;
    find_device(VK_API_VERSION_1_1);
    sarek_vulkan_features features = sarek_vulkan_query(instance, physical);
    CHECK(!loops_vulkan_require(&features));
    OK(sarek_vulkan_enable(&features, &request));
    open_device(request, 2 * BYTES);
    OK(loops_vulkan_create(&features, device, &kernels));
    const sarek_vulkan_entry* entry = &kernels.context->entries[step_INDEX];
    make_sets(entry, &pool);
    const VkCommandBuffer commands = begin();
    for (int turn = 0; turn < 4 * REPEATS; turn++) {
        const int by_hand = turn % 2, reads_counter = turn / 2 % 2;
        OK(vkEndCommandBuffer(commands));
        begin_again(commands);
        const double start = now();
        if (by_hand) record_by_hand(commands, entry, reads_counter);
        else record_by_launcher(commands, reads_counter);
        printf("%d %d %f\n", reads_counter, by_hand, (now() - start) / LAUNCHES);
    }
    vkDestroyDescriptorPool(device, pool, NULL);
    loops_vulkan_destroy(&kernels);
    close_device();
    return 0;
}
