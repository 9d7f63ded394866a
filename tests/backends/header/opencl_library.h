/* Calls the OpenCL launchers on a real device. It counts each argument that they set as `prepared`. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "library.h"

static cl_kernel noted_kernel(cl_kernel kernel) {
    char name[256];
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL) == CL_SUCCESS);
    saw_launch(name);
    return kernel;
}

#define clEnqueueNDRangeKernel(queue, kernel, ...) clEnqueueNDRangeKernel(queue, noted_kernel(kernel), __VA_ARGS__)
#define clEnqueueFillBuffer(queue, buffer, pattern, width, offset, size, ...) \
    (saw_clear(size), clEnqueueFillBuffer(queue, buffer, pattern, width, offset, size, __VA_ARGS__))
#define clSetKernelArg(...) (noted.prepared++, clSetKernelArg(__VA_ARGS__))
#include "program.h"
#include "program_opencl.h"

static cl_context the_context;
static cl_command_queue the_queue;
static program_opencl_kernels the_kernels;

void start(void) {
    const char* source = program_opencl_source;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    the_context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    the_queue = clCreateCommandQueue(the_context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(the_context, 1, &source, NULL, NULL);
    CHECK(program_opencl_build(program, device) == CL_SUCCESS && program_opencl_create(program, &the_kernels) == CL_SUCCESS);
}

void* upload(void* data, size_t size) { return size ? clCreateBuffer(the_context, CL_MEM_COPY_HOST_PTR, size, data, NULL) : NULL; }

void download(void* buffer, void* data, size_t size) {
    if (!buffer) return;
    CHECK(clEnqueueReadBuffer(the_queue, buffer, CL_TRUE, 0, size, data, 0, NULL, NULL) == CL_SUCCESS);
    clReleaseMemObject(buffer);
}

#define CALL(name, ...) \
    const cl_int status = name##_enqueue(the_queue, &the_kernels, __VA_ARGS__, buffers[count - 1]); \
    (void)bytes; \
    CHECK(!status || status == CL_INVALID_VALUE || status == CL_INVALID_WORK_GROUP_SIZE); \
    return !status ? SAREK_ACCEPTED : status == CL_INVALID_VALUE ? SAREK_BAD_ARGUMENTS : SAREK_BAD_SHAPE
