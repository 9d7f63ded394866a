/* The launchers against a runtime that only records its calls, so that no GPU is needed. */
#include <cuda_runtime.h>

#include "check.h"
#include "large.h"
#include "layer.h"

static int launches, attribute;
static size_t zeroed, shared;
static unsigned blocks;
static int32_t second_parameter;
static uintptr_t launched;

void scale(void) {}
void next(void) { puts("next"); }
void layer_0(void) { puts("layer_0"); }
void wide(void) { puts("wide"); }
void large(void) { puts("large"); }

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t bytes, cudaStream_t s) {
    (void)block, (void)s;
    launches++, launched = (uintptr_t)kernel, blocks = grid.x, shared = bytes;
    second_parameter = *(int32_t*)parameters[1];
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
    (void)address, (void)stream;
    CHECK(value == 0 && launches == 0);
    zeroed = size;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute which, int value) {
    CHECK((uintptr_t)kernel == (uintptr_t)large && which == cudaFuncAttributeMaxDynamicSharedMemorySize);
    attribute = value;
    return cudaSuccess;
}

static void* at(uintptr_t address) { return (void*)address; }

int main(void) {
    const size_t size = layer_workspace_size(700, 702, 2);
    float *x = at(0x10000), *y = at(0x20000);
    void* workspace = at(0x30000);

    CHECK(layer_launch(0, x, 700, y, 702, 2, workspace, size - 1) == cudaErrorInvalidValue);
    CHECK(layer_launch(0, x, 700, y, 702, 2, x, size) == cudaErrorInvalidValue);
    CHECK(layer_launch(0, x, 700, y, 702, 2, NULL, size) == cudaErrorInvalidValue);
    CHECK(layer_launch(0, x, 700, y, 702, 0, workspace, size) == cudaErrorInvalidConfiguration);
    CHECK(scale_launch(0, x, 700, x + 699, 700, 1.0f) == cudaErrorInvalidValue);
    CHECK(scale_launch(0, x, (size_t)INT32_MAX + 1, NULL, 0, 1.0f) == cudaErrorInvalidValue);
    CHECK(scale_launch_on(0, sarek_make_shape(8388609, 1, 1), scale_block(), x, 1, y, 1, 1.0f) == cudaErrorInvalidConfiguration);
    CHECK(wide_launch(0, at(0x10004), 4, NULL, 0) == cudaErrorInvalidValue);
    CHECK(scale_launch(0, NULL, 0, NULL, 0, 1.0f) == cudaSuccess);
    CHECK(launches == 0 && zeroed == 0);

    CHECK(layer_launch(0, x, 700, y, 702, 2, workspace, size) == cudaSuccess);
    CHECK(launches == 3 && zeroed == size && launched == (uintptr_t)next);
    CHECK(scale_launch(0, x, 700, x + 700, 1025, 1.0f) == cudaSuccess);
    CHECK(launched == (uintptr_t)scale && blocks == 5 && second_parameter == 700 && shared == 0);
    CHECK(large_launch(0, x, 256) == cudaSuccess);
    CHECK(attribute == 65536 && shared == 65536);
    return 0;
}
