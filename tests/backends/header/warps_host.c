/* Launches kernels that use warps, in blocks of several shapes. The argument says how to build them. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "check.h"
#include "warps.h"
#include "warps_opencl.h"

enum { N = 64 };

static cl_command_queue queue;
static cl_mem results;
static int32_t out[N];

static void fetch(cl_int status) {
    CHECK(status == CL_SUCCESS);
    CHECK(clEnqueueReadBuffer(queue, results, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL) == CL_SUCCESS);
}

/* A GPU if there is one, which is the device that the test asked about. */
static cl_device_id chosen_device(void) {
    cl_platform_id platforms[8];
    cl_uint count = 0;
    cl_device_id device;
    CHECK(clGetPlatformIDs(8, platforms, &count) == CL_SUCCESS);
    for (cl_uint at = 0; at < count && at < 8; at++) {
        if (clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_GPU, 1, &device, NULL) == CL_SUCCESS) return device;
    }
    CHECK(clGetDeviceIDs(platforms[0], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    return device;
}

int main(int count, char** arguments) {
    const char* source = warps_opencl_source;
    const sarek_shape one = {1, 1, 1}, row = {N, 1, 1}, narrow = {4, 16, 1};
    cl_device_id device = chosen_device();
    warps_opencl_kernels kernels;

    CHECK(count == 2);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    results = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof out, out, NULL);
    if (strcmp(arguments[1], "function") == 0) CHECK(warps_opencl_build(program, device) == CL_SUCCESS);
    else CHECK(clBuildProgram(program, 1, &device, warps_opencl_OPTIONS, NULL, NULL) == CL_SUCCESS);
    CHECK(warps_opencl_create(program, &kernels) == CL_SUCCESS);

#ifdef ONE_WARP
    fetch(one_warp_enqueue_on(queue, &kernels, one, row, results, N));
    for (int t = 0; t < N; t++) CHECK(out[t] == (t < 32 ? t ^ 1 : 0));
    const cl_int expected = sarek_opencl_is_nvidia(device) ? CL_SUCCESS : CL_INVALID_WORK_GROUP_SIZE;
    CHECK(one_warp_enqueue_on(queue, &kernels, one, narrow, results, N) == expected);
#else
    for (int launch = 0; launch < 3; launch++) {
        if (launch == 2) fetch(square_enqueue(queue, &kernels, results, N));
        else fetch(any_shape_enqueue_on(queue, &kernels, one, launch ? narrow : row, results, N));
        /* The sum up to the thread; the number of its warp's threads that are multiples of 3; a vote; and the width. */
        for (int t = 0; t < N; t++) CHECK(out[t] == t * (t + 1) / 2 + 10000 * 11 + 1000000 * (t < 32) + 10000000 * 32);
    }
#endif
    return 0;
}
