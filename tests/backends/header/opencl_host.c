#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "check.h"
#include "layer.h"
#include "layer_opencl.h"
#include "other/layer.h"

enum { N = 700 };

static cl_context context;

static cl_mem upload(void* data, size_t size) { return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, NULL); }

int main(void) {
    static float x[N], out[N + 2], dirt[4096];
    const char* source = layer_opencl_source;
    const cl_buffer_region region = {1024, 1024};
    layer_particle particles[2];
    int32_t sums[2] = {0, 0};
    cl_platform_id platform;
    cl_device_id device;
    layer_opencl_kernels kernels;

    CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, layer_opencl_OPTIONS, NULL, NULL) == CL_SUCCESS);
    CHECK(layer_opencl_create(program, &kernels) == CL_SUCCESS);

    for (int i = 0; i < N; i++) x[i] = (float)i;
    for (int i = 0; i < 4096; i++) dirt[i] = 99.0f;
    cl_mem xs = upload(x, sizeof x), outs = upload(out, sizeof out);
    cl_mem workspace = upload(dirt, layer_workspace_size(N, N + 2, 2));
    CHECK(layer_enqueue(queue, &kernels, xs, N, outs, N + 2, 2, workspace) == CL_SUCCESS);
    CHECK(clEnqueueReadBuffer(queue, outs, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL) == CL_SUCCESS);
    for (int i = 0; i < N + 2; i++) CHECK((int)out[i] == ((i + 3) % (N + 2) < N ? 6 * ((i + 3) % (N + 2)) : 0));

    particles[0] = layer_particle_make(1, 1.0, 1000, 0);
    particles[1] = layer_particle_make(0, 1.0, 1000, 0);
    cl_mem ps = upload(particles, sizeof particles), ss = upload(sums, sizeof sums);
    const layer_setting setting = layer_setting_make(20, layer_shape_make_Int(3));
    CHECK(norm_enqueue(queue, &kernels, ps, 2, 400, setting, 1, ss, 2) == CL_SUCCESS);
    CHECK(clEnqueueReadBuffer(queue, ss, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL) == CL_SUCCESS);
    CHECK(sums[0] == 1423 && sums[1] == 0);
    CHECK(rows_enqueue(queue, &kernels, sarek_make_shape(1, 2, 1), ss, 2) == CL_SUCCESS);
    CHECK(clEnqueueReadBuffer(queue, ss, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL) == CL_SUCCESS);
    CHECK(sums[0] == 0 && sums[1] == 1);

    cl_mem part = clCreateSubBuffer(xs, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    CHECK(scale_enqueue(queue, &kernels, NULL, 0, NULL, 0, 1.0f) == CL_SUCCESS);
    CHECK(scale_enqueue(queue, &kernels, xs, N, xs, N, 1.0f) == CL_INVALID_VALUE);
    CHECK(scale_enqueue(queue, &kernels, xs, N, part, 256, 1.0f) == CL_INVALID_VALUE);
    CHECK(scale_enqueue(queue, &kernels, xs, N + 1, outs, N, 1.0f) == CL_INVALID_VALUE);
    CHECK(layer_enqueue(queue, &kernels, xs, N, outs, N + 2, 3, workspace) == CL_INVALID_VALUE);
    CHECK(layer_enqueue(queue, &kernels, xs, N, outs, N + 2, 0, workspace) == CL_INVALID_WORK_GROUP_SIZE);
    CHECK(clFinish(queue) == CL_SUCCESS);
    layer_opencl_release(&kernels);
    return 0;
}
