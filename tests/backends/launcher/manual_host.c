/* Runs the example of docs/vulkan.md. */
#include "example.c"

#include "device.h"

int main(void) {
    find_device(VK_API_VERSION_1_1);
    OK(create(instance, physical, with_a_queue((VkDeviceCreateInfo){TYPE(DEVICE_CREATE_INFO)}), &device));
    furnish_device(3 * sizeof(float));
    memcpy(contents, (float[]){1 << 20, 3 << 20, 7}, 3 * sizeof(float));
    const VkCommandBuffer commands = begin();
    for (int frame = 0; frame < 3; frame++) {
        record_frame(frame ? begin_again(commands) : commands, buffer, 2, frame == 1 ? 2 : 0.5f);
        finish(commands);
    }
    for (int i = 0; i < 3; i++) printf("%g\n", ((float*)(void*)contents)[i]);
    destroy();
    close_device();
    return 0;
}
