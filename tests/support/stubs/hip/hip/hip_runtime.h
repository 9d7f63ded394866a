// HIP's built-ins, for running generated code on the CPU. Each does what hiprtc's own header makes it do.
#pragma once
#include "../../cuda_family.h"

static const int warpSize = __AMDGCN_WAVEFRONT_SIZE__;
inline unsigned __lane_id() { return stub::here.linear % warpSize; }
inline unsigned __popc(unsigned x) { return __builtin_popcount(x); }
inline unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }

#define __builtin_trap() stub::fail("the kernel trapped")
#define __builtin_amdgcn_fence(order, scope) void()
#define __builtin_amdgcn_wave_barrier stub::wait_for_warp

#define __hip_atomic_load(cell, order, scope) stub::update(cell, [](auto old) { return old; })
#define __hip_atomic_store(cell, x, order, scope) void(stub::update(cell, [value = (x)](auto) { return value; }))

// The scheduler's warp is the lanes that are sure to arrive together, which may be one half of a wavefront.
template <class T> T __shfl(T x, int lane, int width = warpSize) {
    if (unsigned(width) != stub::here.warp_size) stub::fail("a shuffle has the wrong width");
    if (lane < 0 || lane >= width) stub::fail("a shuffle names a lane outside the warp");
    return stub::shuffle(x, lane);
}

inline unsigned long long __ballot(int condition) { return stub::wavefront_ballot(condition, warpSize); }
inline int __any(int condition) { return __ballot(condition) != 0; }
inline int __all(int condition) { return __ballot(!condition) == 0; }
