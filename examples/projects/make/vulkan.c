/* Runs the filter on Vulkan. The launcher holds the SPIR-V, and records every dispatch and barrier. */
#include "enhance_vulkan_launcher.h"

#include "devices/vulkan.h"
#include "job.h"

int main(int argc, char** argv) {
    const Job job = start_job(argc, argv);
    const size_t rows = job.photo.rows, cols = job.photo.cols, stride = cols;
    Device device = open_device(enhance_vulkan_require);
    Buffer photo = upload(&device, job.photo.pixels, job.photo.size);
    Buffer workspace = allocate(&device, enhance_workspace_size(rows, cols, stride, 0, job.rounds, job.amount));

    enhance_vulkan_kernels kernels;
    CHECK(enhance_vulkan_create(&device.features, device.handle, &kernels));
    if (enhance_record(device.commands, &kernels, photo, rows, cols, stride, 0, job.rounds, job.amount, workspace))
        refuse(kernels.refusal);
    run_commands(&device);

    download(&device, photo, job.photo.pixels, job.photo.size);
    enhance_vulkan_destroy(&kernels);
    close_device(&device);
    return finish_job(job);
}
