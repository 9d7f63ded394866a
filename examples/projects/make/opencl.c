/* Runs the pipeline on the first OpenCL device, from source that is embedded in the program. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "develop_opencl.h"
#include "picture.h"

static cl_mem make_buffer(cl_context context, size_t size, void* contents) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : 0, size, contents, &status);
    check(status, "clCreateBuffer");
    return buffer;
}

int main(void) {
    static float raw[PIXELS];
    static int32_t grey[PIXELS];
    take_picture(raw);

    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");

    const char* source = develop_opencl_source;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "clCreateProgramWithSource");
    CHECK(develop_opencl_build(program, device));
    develop_opencl_kernels kernels;
    CHECK(develop_opencl_create(program, &kernels));

    const size_t workspace_size = develop_workspace_size(PIXELS, PIXELS, curve);
    cl_mem workspace = workspace_size ? make_buffer(context, workspace_size, NULL) : NULL;
    cl_mem device_raw = make_buffer(context, sizeof raw, raw);
    cl_mem device_grey = make_buffer(context, sizeof grey, NULL);

    CHECK(develop_enqueue(queue, &kernels, device_raw, PIXELS, device_grey, PIXELS, curve, workspace));
    CHECK(clEnqueueReadBuffer(queue, device_grey, CL_TRUE, 0, sizeof grey, grey, 0, NULL, NULL));

    if (workspace) clReleaseMemObject(workspace);
    clReleaseMemObject(device_grey);
    clReleaseMemObject(device_raw);
    develop_opencl_release(&kernels);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return check_picture("OpenCL", grey);
}
