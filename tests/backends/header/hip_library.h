/* Calls the HIP launchers: through a mock runtime that runs the kernels on the CPU, or on an NVIDIA GPU. */
#include <hip/hip_runtime_api.h>

#ifdef RUNS_ON_STUBS
#include "library.h"

/* library.py defines each kernel's symbol as a function that sets this. */
static const char* named;
static int has_device = 1;

hipError_t hipGetDevice(int* ordinal) { return *ordinal = 3, has_device ? hipSuccess : hipErrorNoDevice; }

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t which, int ordinal) {
    CHECK(which == hipDeviceAttributeWarpSize && ordinal == 3);
    return *value = WAVEFRONT, hipSuccess;
}

hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared, hipStream_t stream) {
    const unsigned shapes[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z};
    CHECK(shared == 0 && !stream);
    ((void (*)(void))(uintptr_t)kernel)();
    dispatch(named, parameters, shapes);
    return hipSuccess;
}

hipError_t hipMemsetAsync(void* address, int value, size_t size, hipStream_t stream) {
    CHECK(!stream);
    saw_clear(size);
    return memset(address, value, size), hipSuccess;
}
#else
#include "cuda_runtime_library.h"
#endif

#include "program_hip_launcher.h"
#include "program.h"

#define CALL(name, ...) \
    const hipError_t status = name##_launch(0, __VA_ARGS__, buffers[count - 1], bytes[count - 1]); \
    CHECK(!status || status == hipErrorInvalidValue || status == hipErrorInvalidConfiguration); \
    return !status ? SAREK_ACCEPTED : status == hipErrorInvalidValue ? SAREK_BAD_ARGUMENTS : SAREK_BAD_SHAPE
