/* Calls the CUDA launchers, on a GPU or, with RUNS_ON_STUBS, through a runtime that runs the kernels on the CPU. */
#include <cuda_runtime.h>

#include "library.h"

#ifdef RUNS_ON_STUBS
/* library.py defines each kernel's symbol as a function that sets this. */
static const char* named;

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared, cudaStream_t stream) {
    const unsigned shapes[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z};
    (void)shared, (void)stream;
    ((void (*)(void))(uintptr_t)kernel)();
    dispatch(named, parameters, shapes);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
    (void)stream;
    return memset(address, value, size), cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute which, int value) {
    return (void)kernel, (void)which, (void)value, cudaSuccess;
}
#else
void start(void) {}

void* upload(const void* data, size_t size) {
    void* buffer;
    CHECK(cudaMalloc(&buffer, size + 1) == cudaSuccess && cudaMemcpy(buffer, data, size, cudaMemcpyHostToDevice) == cudaSuccess);
    return buffer;
}

void download(void* buffer, void* data, size_t size) {
    CHECK(cudaMemcpy(data, buffer, size, cudaMemcpyDeviceToHost) == cudaSuccess && cudaFree(buffer) == cudaSuccess);
}

#define cudaLaunchKernel(...) (saw_launch("?"), cudaLaunchKernel(__VA_ARGS__))
#endif

#define cudaMemsetAsync(address, value, size, stream) (saw_clear(size), cudaMemsetAsync(address, value, size, stream))
#include "program.h"

#define CALL(name, ...) \
    const cudaError_t status = name##_launch(0, __VA_ARGS__, buffers[count - 1], bytes[count - 1]); \
    CHECK(!status || status == cudaErrorInvalidValue || status == cudaErrorInvalidConfiguration); \
    return !status ? SAREK_ACCEPTED : status == cudaErrorInvalidValue ? SAREK_BAD_ARGUMENTS : SAREK_BAD_SHAPE
