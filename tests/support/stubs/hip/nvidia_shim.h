// What generated HIP uses and CUDA lacks, so that NVRTC or nvcc can compile it for an NVIDIA GPU.
#pragma once
#include <cuda_fp16.h>

#define __HIPCC_RTC__
#define _Float16 __half
#define may_alias
#ifndef __CUDACC_RTC__
#include <stdio.h>
#endif

#define __shfl(...) __shfl_sync(~0u, __VA_ARGS__)
#define __ballot(condition) ((unsigned long long)__ballot_sync(~0u, condition))
#define __any(condition) __any_sync(~0u, condition)
#define __all(condition) __all_sync(~0u, condition)
#define __lane_id() (((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32)

#define __builtin_trap __trap
#define __builtin_inff() __int_as_float(0x7F800000)
#define __builtin_bit_cast(type, value) shim_bit_cast<type>(value)
#define __builtin_amdgcn_fence(order, scope) void()
#define __builtin_amdgcn_wave_barrier __syncwarp

#define __hip_atomic_load(cell, order, scope) shim_load(cell)
#define __hip_atomic_store(cell, value, order, scope) shim_store(cell, value)

template <class To, class From> __device__ To shim_bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes must agree");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
template <class T> __device__ T shim_load(const volatile T* cell) { return *cell; }
template <class T, class Value> __device__ void shim_store(volatile T* cell, Value value) { *cell = value; }
