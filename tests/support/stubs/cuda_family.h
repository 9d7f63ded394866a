// The built-ins that CUDA and HIP share, on the CPU. It includes no system header, so that it compiles quickly.
#pragma once
#include "threads.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// With it, a compiler for the CPU would carry a value across a barrier.
#define __restrict__

typedef __SIZE_TYPE__ size_t;
static const stub::Triple &threadIdx = stub::here.in_block, &blockIdx = stub::here.block;
static const stub::Triple &blockDim = stub::here.block_size, &gridDim = stub::here.grid_size;

extern "C" int printf(const char*, ...);
inline void __syncthreads() { stub::wait_for_block(); }
inline void __threadfence() { stub::give_way(); }
inline void __threadfence_block() { stub::give_way(); }
inline void* memcpy(void* to, const void* from, size_t size) { return __builtin_memcpy(to, from, size); }
template <class T> T __ldg(const T* cell) { return *cell; }

#define STUB_VECTORS(name, T) \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
STUB_VECTORS(char, signed char) STUB_VECTORS(uchar, unsigned char)
STUB_VECTORS(short, short) STUB_VECTORS(ushort, unsigned short)
STUB_VECTORS(int, int) STUB_VECTORS(uint, unsigned)
STUB_VECTORS(longlong, long long) STUB_VECTORS(ulonglong, unsigned long long)
STUB_VECTORS(float, float) STUB_VECTORS(double, double)

#define STUB_UNARY(name) \
    extern "C" float name##f(float); \
    extern "C" double name(double); \
    inline float name(float x) { return name##f(x); }
#define STUB_BINARY(name) \
    extern "C" float name##f(float, float); \
    extern "C" double name(double, double); \
    inline float name(float x, float y) { return name##f(x, y); }
STUB_UNARY(sin) STUB_UNARY(cos) STUB_UNARY(tan) STUB_UNARY(asin) STUB_UNARY(acos) STUB_UNARY(atan)
STUB_UNARY(sinh) STUB_UNARY(cosh) STUB_UNARY(tanh) STUB_UNARY(exp) STUB_UNARY(exp2) STUB_UNARY(expm1)
STUB_UNARY(log) STUB_UNARY(log2) STUB_UNARY(log10) STUB_UNARY(log1p) STUB_UNARY(sqrt) STUB_UNARY(cbrt)
STUB_UNARY(erf) STUB_UNARY(floor) STUB_UNARY(ceil) STUB_UNARY(round) STUB_UNARY(rint)
STUB_UNARY(trunc) STUB_UNARY(fabs)
STUB_BINARY(atan2) STUB_BINARY(pow) STUB_BINARY(hypot) STUB_BINARY(fmod) STUB_BINARY(copysign)
STUB_BINARY(fmin) STUB_BINARY(fmax)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
inline float rsqrtf(float x) { return 1 / sqrt(double(x)); }
inline double rsqrt(double x) { return 1 / __builtin_sqrtl(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __fmaf_rn fmaf
#define __fma_rn fma
#define __fsqrt_rn sqrtf
#define __dsqrt_rn sqrt

#define STUB_EACH_INTEGER(F) F(int) F(unsigned) F(long long) F(unsigned long long)
#define STUB_MIN_MAX(T) \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; }
STUB_EACH_INTEGER(STUB_MIN_MAX)
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return x < 0 ? -x : x; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
#define __mulhi stub::high_product<int>
#define __umulhi stub::high_product<unsigned>
#define __mul64hi stub::high_product<long long>
#define __umul64hi stub::high_product<unsigned long long>

#define STUB_BITCAST(name, From, To) inline To name(From x) { return __builtin_bit_cast(To, x); }
STUB_BITCAST(__float_as_int, float, int) STUB_BITCAST(__int_as_float, int, float)
STUB_BITCAST(__float_as_uint, float, unsigned) STUB_BITCAST(__uint_as_float, unsigned, float)
STUB_BITCAST(__double_as_longlong, double, long long) STUB_BITCAST(__longlong_as_double, long long, double)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __builtin_bit_cast(double, int2{low, high}); }

// The overloads are CUDA's and HIP's own: for example, there is no `atomicAdd` of a signed 64-bit integer.
#define STUB_ATOMIC(name, T, result) \
    inline T name(T* cell, T x) { return stub::update(cell, [x](T old) { return result; }); }
#define STUB_ORDERED_ATOMICS(T) \
    STUB_ATOMIC(atomicMin, T, min(old, x)) STUB_ATOMIC(atomicMax, T, max(old, x)) \
    STUB_ATOMIC(atomicAnd, T, old & x) STUB_ATOMIC(atomicOr, T, old | x) STUB_ATOMIC(atomicXor, T, old ^ x)
#define STUB_WORD_ATOMICS(T) \
    STUB_ATOMIC(atomicAdd, T, stub::wrapping_add(old, x)) STUB_ATOMIC(atomicExch, T, x) \
    inline T atomicCAS(T* cell, T expected, T x) { \
        return stub::update(cell, [=](T old) { return old == expected ? x : old; }); \
    }
STUB_EACH_INTEGER(STUB_ORDERED_ATOMICS)
STUB_WORD_ATOMICS(int) STUB_WORD_ATOMICS(unsigned) STUB_WORD_ATOMICS(unsigned long long)
STUB_ATOMIC(atomicSub, int, stub::wrapping_sub(old, x)) STUB_ATOMIC(atomicSub, unsigned, old - x)
STUB_ATOMIC(atomicAdd, float, old + x) STUB_ATOMIC(atomicAdd, double, old + x) STUB_ATOMIC(atomicExch, float, x)
