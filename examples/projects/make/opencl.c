/* Runs the filter on OpenCL, from source that is embedded in the program. */
#include "devices/opencl.h"
#include "enhance.h"
#include "enhance_opencl.h"
#include "job.h"

int main(int argc, char** argv) {
    const Job job = start_job(argc, argv);
    const size_t rows = job.photo.rows, cols = job.photo.cols, stride = cols;
    Device device = open_device(enhance_opencl_source);
    cl_mem photo = upload(&device, job.photo.pixels, job.photo.size);
    cl_mem workspace = allocate(&device, enhance_workspace_size(rows, cols, stride, 0, job.rounds, job.amount));

    enhance_opencl_kernels kernels;
    CHECK(enhance_opencl_build(device.program, device.id));
    CHECK(enhance_opencl_create(device.program, &kernels));
    CHECK(enhance_enqueue(device.queue, &kernels, photo, rows, cols, stride, 0, job.rounds, job.amount, workspace));

    download(&device, photo, job.photo.pixels, job.photo.size);
    enhance_opencl_release(&kernels);
    close_device(&device);
    return finish_job(job);
}
