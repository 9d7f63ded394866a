/* Calls the OpenCL launchers on a real device. A skewed vector lies in the host's own memory. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "calls.h"

static cl_int noted_launch(cl_command_queue queue, cl_kernel kernel, const size_t* global, const size_t* local) {
    char name[64];
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL) == CL_SUCCESS);
    print_launch(name, global[0] / local[0], global[1] / local[1], global[2] / local[2], local[0], local[1], local[2]);
    return clEnqueueNDRangeKernel(queue, kernel, 3, NULL, global, local, 0, NULL, NULL);
}

#define clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, ...) noted_launch(queue, kernel, global, local)
#define clEnqueueFillBuffer(...) (printf("cleared "), clEnqueueFillBuffer(__VA_ARGS__))

#include "program.h"
#include "program_opencl.h"
#include "routines.h"

/* A skew of this much more asks for a sub-buffer, which starts this far into its skewed parent. */
enum { ORIGIN = 1024 };

typedef struct { void* allocation; int32_t* cells; cl_mem parent, buffer; } Vector;

static Vector allocate(size_t size, size_t skew) {
    Vector vector = {calloc(size + skew + 4096, 1), NULL, NULL, NULL};
    vector.cells = (int32_t*)(((uintptr_t)vector.allocation + 4095) / 4096 * 4096 + skew);
    return vector;
}

static void share(cl_context context, Vector* vector, size_t size, size_t skew) {
    const cl_buffer_region region = {skew / ORIGIN * ORIGIN, size};
    const cl_mem_flags flags = skew ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR;
    if (size == 0) return;
    vector->buffer = clCreateBuffer(context, flags, region.origin + size, (char*)vector->cells - region.origin, NULL);
    if (region.origin) {
        vector->parent = vector->buffer;
        vector->buffer = clCreateSubBuffer(vector->parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    }
    CHECK(vector->buffer);
}

static void release(Vector* vector) {
    if (vector->buffer) clReleaseMemObject(vector->buffer);
    if (vector->parent) clReleaseMemObject(vector->parent);
    free(vector->allocation);
}

int main(void) {
    const char* source = program_opencl_source;
    cl_platform_id platform;
    cl_device_id device;
    program_opencl_kernels kernels;
    Call call;

    CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(program_opencl_build(program, device) == CL_SUCCESS);
    CHECK(program_opencl_create(program, &kernels) == CL_SUCCESS);

    while (read_call(&call)) {
        const size_t x_size = 4 * call.x_len, y_size = 4 * (call.y_len + MARGIN);
        Vector x = allocate(x_size, call.x_skew), y = allocate(y_size, call.y_skew), workspace = {NULL, NULL, NULL, NULL};
        cl_int status = CL_INVALID_KERNEL_NAME;
        fill(&call, x.cells, y.cells);
        share(context, &x, x_size, call.x_skew);
        share(context, &y, y_size, call.y_skew);
#define ARGUMENTS x.buffer, call.x_len, y.buffer, call.y_len, call.n
#define CALL_KERNEL(k) \
        if (strcmp(call.name, #k) == 0) status = call.blocks \
            ? k##_enqueue_on(queue, &kernels, sarek_make_shape(call.blocks, 1, 1), sarek_make_shape(64, 1, 1), ARGUMENTS) \
            : k##_enqueue(queue, &kernels, ARGUMENTS);
#define CALL_PIPELINE(p) \
        if (strcmp(call.name, #p) == 0) { \
            const size_t size = p##_workspace_size(call.x_len, call.y_len, call.n); \
            workspace = allocate(size, call.workspace_skew); \
            share(context, &workspace, size, call.workspace_skew); \
            status = p##_enqueue(queue, &kernels, ARGUMENTS, workspace.buffer); \
        }
        KERNELS(CALL_KERNEL)
        PIPELINES(CALL_PIPELINE)
        CHECK(status == CL_SUCCESS || status == CL_INVALID_VALUE || status == CL_INVALID_WORK_GROUP_SIZE);
        CHECK(clEnqueueReadBuffer(queue, y.buffer, CL_TRUE, 0, y_size, y.cells, 0, NULL, NULL) == CL_SUCCESS);
        print_outcome(status == CL_SUCCESS ? "done" : status == CL_INVALID_VALUE ? "value" : "shape", &call, y.cells);
        release(&x), release(&y), release(&workspace);
    }
    program_opencl_release(&kernels);
    return 0;
}
