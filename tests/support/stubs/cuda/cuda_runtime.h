// CUDA's built-ins, for running generated code on the CPU.
#pragma once
#include "../cuda_family.h"

#define __grid_constant__
static const int warpSize = 32;
#define assert(condition) ((condition) ? void() : stub::fail("an assertion failed"))
inline void __trap() { stub::fail("the kernel trapped"); }
inline void __nanosleep(unsigned) { stub::give_way(); }
inline void __syncwarp(unsigned = ~0u) { stub::wait_for_warp(); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

#define STUB_OPERATOR(name, op) \
    inline float __f##name##_rn(float a, float b) { return a op b; } \
    inline double __d##name##_rn(double a, double b) { return a op b; }
STUB_OPERATOR(add, +) STUB_OPERATOR(sub, -) STUB_OPERATOR(mul, *) STUB_OPERATOR(div, /)
inline float __fdividef(float a, float b) { return a / b; }

// As PTX's `cvt` does: it saturates, and NaN gives 0 only from float32 to 32 bits. Otherwise NaN gives the top bit.
template <class To, class From> To stub_truncate(From x) {
    constexpr To top = To(1) << (8 * sizeof(To) - 1), lowest = To(-1) < 0 ? top : 0, highest = ~lowest;
    if (x != x) return sizeof(From) == 4 && sizeof(To) == 4 ? 0 : top;
    return x <= From(lowest) ? lowest : x >= From(highest) ? highest : To(x);
}
#define STUB_TRUNCATE(name, To) \
    inline To __float2##name##_rz(float x) { return stub_truncate<To>(x); } \
    inline To __double2##name##_rz(double x) { return stub_truncate<To>(x); }
STUB_TRUNCATE(int, int) STUB_TRUNCATE(uint, unsigned)
STUB_TRUNCATE(ll, long long) STUB_TRUNCATE(ull, unsigned long long)

// The hardware reads only the low five bits of the operand.
template <class T> T __shfl_sync(unsigned, T x, int lane) { return stub::shuffle(x, lane & 31); }
template <class T> T __shfl_down_sync(unsigned, T x, unsigned d) { return stub::shuffle(x, stub::here.lane + d % 32); }
template <class T> T __shfl_up_sync(unsigned, T x, unsigned d) { return stub::shuffle(x, stub::here.lane - d % 32); }
template <class T> T __shfl_xor_sync(unsigned, T x, int m) { return stub::shuffle(x, stub::here.lane ^ (m & 31)); }
inline unsigned __ballot_sync(unsigned, int condition) { return stub::ballot(condition); }
inline int __any_sync(unsigned, int condition) { return stub::ballot(condition) != 0; }
inline int __all_sync(unsigned, int condition) { return stub::ballot(!condition) == 0; }
