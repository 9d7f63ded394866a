/* Calls the CUDA launchers, on a GPU or, with RUNS_ON_STUBS, through a runtime that runs the kernels on the CPU. */
#include <cuda_runtime.h>

#ifdef RUNS_ON_STUBS
#include "library.h"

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
    saw_clear(size);
    return memset(address, value, size), cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute which, int value) {
    return (void)kernel, (void)which, (void)value, cudaSuccess;
}
#else
#include "cuda_runtime_library.h"
#endif

#include "program.h"

#define CALL(name, ...) \
    const cudaError_t status = name##_launch(0, __VA_ARGS__, buffers[count - 1], bytes[count - 1]); \
    CHECK(!status || status == cudaErrorInvalidValue || status == cudaErrorInvalidConfiguration); \
    return !status ? SAREK_ACCEPTED : status == cudaErrorInvalidValue ? SAREK_BAD_ARGUMENTS : SAREK_BAD_SHAPE
