/* The part of HIP's runtime that launchers call. On NVIDIA's platform it is CUDA's, as in HIP's own header. */
#pragma once
#include <stddef.h>

#ifdef __HIP_PLATFORM_NVIDIA__
#include <cuda_runtime.h>
typedef cudaError_t hipError_t;
typedef cudaStream_t hipStream_t;
#define hipSuccess cudaSuccess
#define hipErrorInvalidValue cudaErrorInvalidValue
#define hipErrorInvalidConfiguration cudaErrorInvalidConfiguration
#define hipDeviceAttributeWarpSize cudaDevAttrWarpSize
#define hipGetDevice cudaGetDevice
#define hipDeviceGetAttribute cudaDeviceGetAttribute
#define hipLaunchKernel cudaLaunchKernel
#define hipMemsetAsync cudaMemsetAsync
#else
typedef enum { hipSuccess, hipErrorInvalidValue, hipErrorInvalidConfiguration = 9, hipErrorNoDevice = 100 } hipError_t;
typedef enum { hipDeviceAttributeWarpSize = 87 } hipDeviceAttribute_t;
typedef struct ihipStream_t* hipStream_t;
typedef struct { unsigned x, y, z; } dim3;

hipError_t hipGetDevice(int* ordinal);
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t which, int ordinal);
hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** parameters, size_t shared, hipStream_t stream);
hipError_t hipMemsetAsync(void* address, int value, size_t size, hipStream_t stream);
#endif
