/* Calls the CUDA launchers. With HAS_GPU the kernels run; without it their launches are only noted. */
#include <cuda_runtime.h>

#include "calls.h"

#ifdef HAS_GPU
#define ON_GPU(call) (call)
#else
#define ON_GPU(call) (0 ? (call) : cudaSuccess)
#endif

static const char* name_of(const void* kernel);

static cudaError_t noted_launch(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared, cudaStream_t stream) {
    print_launch(name_of(kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z);
    return ON_GPU(cudaLaunchKernel(kernel, grid, block, parameters, shared, stream));
}

#define cudaLaunchKernel noted_launch
#define cudaMemsetAsync(...) (printf("cleared "), ON_GPU(cudaMemsetAsync(__VA_ARGS__)))

#include "program.h"
#include "routines.h"

#define DECLARE(entry) SAREK_KERNEL_SYMBOL(stub_of_##entry, #entry);
ENTRIES(DECLARE)

static const char* name_of(const void* kernel) {
#define NAME(entry) if ((uintptr_t)kernel == (uintptr_t)stub_of_##entry) return #entry;
    ENTRIES(NAME)
    return "unknown";
}

enum { ROOM = 1 << 26 };

int main(void) {
    void* memory = (void*)(uintptr_t)ROOM;
    Call call;
    CHECK(ON_GPU(cudaMalloc(&memory, 3 * ROOM)) == cudaSuccess);
    while (read_call(&call)) {
        const size_t x_size = 4 * call.x_len, y_size = 4 * (call.y_len + MARGIN);
        int32_t *own_x = (int32_t*)malloc(x_size), *own_y = (int32_t*)malloc(y_size);
        int32_t *x = (int32_t*)((uintptr_t)memory + call.x_skew), *y = (int32_t*)((uintptr_t)memory + ROOM + call.y_skew);
        void* workspace = (void*)((uintptr_t)memory + 2 * ROOM + call.workspace_skew);
        cudaError_t status = cudaErrorSymbolNotFound;
        (void)workspace;
        fill(&call, own_x, own_y);
        CHECK(ON_GPU(cudaMemcpy(x, own_x, x_size, cudaMemcpyHostToDevice)) == cudaSuccess);
        CHECK(ON_GPU(cudaMemcpy(y, own_y, y_size, cudaMemcpyHostToDevice)) == cudaSuccess);
#define ARGUMENTS x, call.x_len, y, call.y_len, call.n
#define CALL_KERNEL(k) \
        if (strcmp(call.name, #k) == 0) status = call.blocks \
            ? k##_launch_on(0, sarek_make_shape(call.blocks, 1, 1), sarek_make_shape(64, 1, 1), ARGUMENTS) \
            : k##_launch(0, ARGUMENTS);
#define CALL_PIPELINE(p) \
        if (strcmp(call.name, #p) == 0) \
            status = p##_launch(0, ARGUMENTS, workspace, p##_workspace_size(call.x_len, call.y_len, call.n));
        KERNELS(CALL_KERNEL)
        PIPELINES(CALL_PIPELINE)
        CHECK(status == cudaSuccess || status == cudaErrorInvalidValue || status == cudaErrorInvalidConfiguration);
        CHECK(ON_GPU(cudaMemcpy(own_y, y, y_size, cudaMemcpyDeviceToHost)) == cudaSuccess);
#ifndef HAS_GPU
        free(own_y), own_y = NULL;
#endif
        print_outcome(status == cudaSuccess ? "done" : status == cudaErrorInvalidValue ? "value" : "shape", &call, own_y);
        free(own_x), free(own_y);
    }
    return 0;
}
