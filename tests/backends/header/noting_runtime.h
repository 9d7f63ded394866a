/* A CUDA runtime and driver that only note what they are asked. The encoder has the driver's own types and names. */
#include <cuda.h>
#include <cuda_runtime.h>
#include <string.h>

#include "check.h"

static int capability = 90, most_shared_bytes = 232448, compiled_threads = 1024, refuses_maps, encoded_maps;
static void note_launch(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared);

/* A map holds its own description, as text. Each axis is `box/dimension*stride`. */
static CUresult encode(
    CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address, const cuuint64_t* dimensions,
    const cuuint64_t* strides, const cuuint32_t* box, const cuuint32_t* steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    CHECK((uintptr_t)map % 128 == 0 && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE);
    CHECK(promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    char* text = (char*)map;
    text += sprintf(text, "%lx u%d s%d", (unsigned long)(uintptr_t)address,
                    type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 16 : type == CU_TENSOR_MAP_DATA_TYPE_UINT32 ? 32 : 0,
                    swizzle == CU_TENSOR_MAP_SWIZZLE_128B ? 128 : swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64 : 0);
    for (cuuint32_t axis = 0; axis < rank; axis++) {
        CHECK(steps[axis] == 1);
        text += sprintf(text, " %d/%d", (int)box[axis], (int)dimensions[axis]);
        if (axis > 0) text += sprintf(text, "*%d", (int)strides[axis - 1]);
    }
    encoded_maps++;
    return refuses_maps ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(
    const char* name, void** function, unsigned version, unsigned long long flags, enum cudaDriverEntryPointQueryResult* result) {
    CHECK(strcmp(name, "cuTensorMapEncodeTiled") == 0 && version == 12000 && flags == cudaEnableDefault && !result);
    *function = (void*)(uintptr_t)encode;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) { return *ordinal = 3, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, enum cudaDeviceAttr which, int ordinal) {
    CHECK(ordinal == 3);
    *value = which == cudaDevAttrMultiProcessorCount ? 132
           : which == cudaDevAttrMaxSharedMemoryPerBlockOptin ? most_shared_bytes
           : which == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes* attributes, const void* kernel) {
    (void)kernel;
    attributes->maxThreadsPerBlock = compiled_threads;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute which, int value) {
    CHECK(kernel && which == cudaFuncAttributeMaxDynamicSharedMemorySize);
    printf("allow %d, ", value);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
    (void)address, (void)value, (void)size, (void)stream;
    printf("clear, ");
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared, cudaStream_t stream) {
    (void)stream;
    note_launch(kernel, grid, block, parameters, shared);
    return cudaSuccess;
}
