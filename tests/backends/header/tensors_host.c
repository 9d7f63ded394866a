/* Runs tensors.sarek through the launchers: on OpenCL, or with HAS_GPU on CUDA. The tensors lie in two buffers. */
#include <stdint.h>

#include "check.h"

enum { CELLS = 4096 };
static int32_t xs[CELLS], ys[CELLS], expected[CELLS];

#ifdef HAS_GPU
#include <cuda_runtime.h>

#include "tensors.h"

static int32_t *x, *y, *workspace;
#define INVALID cudaErrorInvalidValue
#define CALL(name, ...) name##_launch(0, __VA_ARGS__)
#define AT(buffer, offset, ...) buffer + (offset), __VA_ARGS__
#define WORKSPACE workspace, sizeof xs

static void set_up(void) {
    CHECK(!cudaMalloc((void**)&x, sizeof xs) && !cudaMalloc((void**)&y, sizeof ys) && !cudaMalloc((void**)&workspace, sizeof xs));
    CHECK(!cudaMemcpy(x, xs, sizeof xs, cudaMemcpyHostToDevice) && !cudaMemcpy(y, ys, sizeof ys, cudaMemcpyHostToDevice));
}

static void read_back(void) { CHECK(!cudaMemcpy(ys, y, sizeof ys, cudaMemcpyDeviceToHost)); }
#else
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "tensors.h"
#include "tensors_opencl.h"

static cl_command_queue queue;
static tensors_opencl_kernels kernels;
static cl_mem x, y, workspace;
#define INVALID CL_INVALID_VALUE
#define CALL(name, ...) name##_enqueue(queue, &kernels, __VA_ARGS__)
#define AT(buffer, offset, ...) buffer, __VA_ARGS__, offset
#define WORKSPACE workspace

static void set_up(void) {
    const char* source = tensors_opencl_source;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(!tensors_opencl_build(program, device) && !tensors_opencl_create(program, &kernels));
    queue = clCreateCommandQueue(context, device, 0, NULL);
    x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof xs, xs, NULL);
    y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof ys, ys, NULL);
    workspace = clCreateBuffer(context, 0, sizeof xs, NULL, NULL);
}

static void read_back(void) { CHECK(!clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof ys, ys, 0, NULL, NULL)); }
#endif

/* Every cell of y is compared, so a launch that writes into a gap is caught, and so is a refused one that writes. */
#define SUCCEEDS(call) CHECK((call) == 0 && (read_back(), memcmp(ys, expected, sizeof ys) == 0))

static void add_matrices(size_t rows, size_t cols, size_t from, size_t x_stride, size_t to, size_t y_stride, int32_t n) {
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < cols; j++) expected[to + i * y_stride + j] = xs[from + i * x_stride + j] + n;
    }
    SUCCEEDS(CALL(add, AT(x, from, rows, cols, x_stride), AT(y, to, rows, cols, y_stride), n));
}

int main(void) {
    for (int32_t i = 0; i < CELLS; i++) xs[i] = i * i % 101, ys[i] = expected[i] = -1;
    set_up();

    CHECK(CALL(add, AT(x, 0, 3, 8, 8), AT(y, 0, 3, 8, 7), 0) == INVALID);
    CHECK(CALL(add, AT(x, 0, 3, 8, (size_t)-8), AT(y, 0, 3, 8, 8), 0) == INVALID);
    CHECK(CALL(add, AT(x, 0, (size_t)-1, 0, 8), AT(y, 0, (size_t)-1, 0, 8), 0) == INVALID);
    CHECK(CALL(add, AT(x, 0, 3, 8, 8), AT(y, 0, 3, 9, 9), 0) == INVALID);
    CHECK(CALL(add, AT(y, 0, 3, 8, 16), AT(y, 8, 3, 8, 16), 0) == INVALID);
    CHECK(CALL(number, AT(y, 0, 2, 2, 2, 2, 4, 4, 2)) == INVALID);
    CHECK(CALL(plane_sums, AT(x, 0, 2, 5, 9, 45, 9), AT(y, 0, 5, 2, 2), 2, 0, 9, WORKSPACE) == INVALID);
    CHECK(CALL(plane_sums, AT(x, 0, 2, 5, 9, 45, 9), AT(y, 0, 5, 2, 2), 1, 1, 9, WORKSPACE) == INVALID);
    CHECK(CALL(plane_sums, AT(x, 0, 2, 5, 9, 45, 9), AT(y, 0, 5, 2, 1), 1, 0, 9, WORKSPACE) == INVALID);
#ifndef HAS_GPU
    CHECK(CALL(add, AT(x, CELLS - 23, 3, 8, 8), AT(y, 0, 3, 8, 8), 0) == INVALID);
    CHECK(CALL(add, AT(x, (size_t)1 << 32, 3, 8, 8), AT(y, 0, 3, 8, 8), 0) == INVALID);
#endif

    add_matrices(5, 37, 3, 41, 1, 39, 1);
    add_matrices(3, 8, CELLS - 24, 8, 0, 8, 2);
    add_matrices(4, 128, 0, 128, 256, 132, 3);
    add_matrices(4, 128, 1, 128, 256, 132, 4);
    add_matrices(6, 7, 9, 0, 900, 7, 5);
    add_matrices(1, 7, 9, 0, 1000, 0, 6);
    add_matrices(0, 7, 0, 7, 0, 0, 7);

    /* The second axis has the longest stride. */
    for (int32_t n = 0; n < 2 * 3 * 4 * 5; n++) {
        const int32_t i = n / 60, j = n / 20 % 3, k = n / 5 % 4, l = n % 5;
        expected[2000 + 25 * i + 50 * j + 6 * k + l] = 1000 * i + 100 * j + 10 * k + l;
    }
    SUCCEEDS(CALL(number, AT(y, 2000, 2, 3, 4, 5, 25, 50, 6)));

    for (size_t i = 0; i < 7; i++) {
        int32_t* sum = &expected[3000 + 3 * i + 1];
        *sum = 0;
        for (size_t j = 5; j < 5 + 33; j++) *sum += xs[11 + 2 * 400 + 50 * i + j] + 1;
    }
    SUCCEEDS(CALL(plane_sums, AT(x, 11, 3, 7, 40, 400, 50), AT(y, 3000, 7, 2, 3), 2, 5, 33, WORKSPACE));
    return 0;
}
