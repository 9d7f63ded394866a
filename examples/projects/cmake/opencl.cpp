// Runs the pipeline on the first OpenCL device, from source that is embedded in the program.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "heat_opencl.h"
#include "rod.hpp"

static cl_mem make_buffer(cl_context context, size_t size, void* contents = nullptr) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : 0, size, contents, &status);
    check(status, "clCreateBuffer");
    return buffer;
}

int main() {
    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, nullptr));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");

    const char* source = heat_opencl_source;
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
    check(status, "clCreateProgramWithSource");
    CHECK(heat_opencl_build(program, device));
    heat_opencl_kernels kernels;
    CHECK(heat_opencl_create(program, &kernels));

    std::vector<float> temperatures = first_temperatures();
    cl_mem before = make_buffer(context, bytes, temperatures.data());
    cl_mem after = make_buffer(context, bytes);
    cl_mem workspace = make_buffer(context, two_steps_workspace_size(cells, cells, rod));

    CHECK(two_steps_enqueue(queue, &kernels, before, cells, after, cells, rod, workspace));
    CHECK(clEnqueueReadBuffer(queue, after, CL_TRUE, 0, bytes, temperatures.data(), 0, nullptr, nullptr));

    for (cl_mem buffer : {workspace, after, before}) clReleaseMemObject(buffer);
    heat_opencl_release(&kernels);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return check_rod("OpenCL", temperatures.data());
}
