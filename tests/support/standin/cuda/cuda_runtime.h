// CUDA's built-ins, for running generated code on the CPU. It includes no system header, so that it compiles quickly.
#pragma once
#include "../threads.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// With it, a compiler for the CPU would carry a value across a barrier.
#define __restrict__

typedef __SIZE_TYPE__ size_t;
static const standin::Triple &threadIdx = standin::here.in_block, &blockIdx = standin::here.block;
static const standin::Triple &blockDim = standin::here.block_size, &gridDim = standin::here.grid_size;
static const int warpSize = 32;

extern "C" int printf(const char*, ...);
#define assert(condition) ((condition) ? void() : standin::fail("an assertion failed"))
inline void __trap() { standin::fail("the kernel trapped"); }
inline void __nanosleep(unsigned) { standin::give_way(); }
inline void __syncthreads() { standin::wait_for_block(); }
inline void __syncwarp(unsigned = ~0u) { standin::wait_for_warp(); }
inline void __threadfence() { standin::give_way(); }
inline void __threadfence_block() { standin::give_way(); }
inline void* memcpy(void* to, const void* from, size_t size) { return __builtin_memcpy(to, from, size); }
template <class T> T __ldg(const T* cell) { return *cell; }

#define STANDIN_VECTORS(name, T) \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
STANDIN_VECTORS(char, signed char) STANDIN_VECTORS(uchar, unsigned char)
STANDIN_VECTORS(short, short) STANDIN_VECTORS(ushort, unsigned short)
STANDIN_VECTORS(int, int) STANDIN_VECTORS(uint, unsigned)
STANDIN_VECTORS(longlong, long long) STANDIN_VECTORS(ulonglong, unsigned long long)
STANDIN_VECTORS(float, float) STANDIN_VECTORS(double, double)

#define STANDIN_UNARY(name) \
    extern "C" float name##f(float); \
    extern "C" double name(double); \
    inline float name(float x) { return name##f(x); }
#define STANDIN_BINARY(name) \
    extern "C" float name##f(float, float); \
    extern "C" double name(double, double); \
    inline float name(float x, float y) { return name##f(x, y); }
STANDIN_UNARY(sin) STANDIN_UNARY(cos) STANDIN_UNARY(tan) STANDIN_UNARY(asin) STANDIN_UNARY(acos) STANDIN_UNARY(atan)
STANDIN_UNARY(sinh) STANDIN_UNARY(cosh) STANDIN_UNARY(tanh) STANDIN_UNARY(exp) STANDIN_UNARY(exp2) STANDIN_UNARY(expm1)
STANDIN_UNARY(log) STANDIN_UNARY(log2) STANDIN_UNARY(log10) STANDIN_UNARY(log1p) STANDIN_UNARY(sqrt) STANDIN_UNARY(cbrt)
STANDIN_UNARY(erf) STANDIN_UNARY(floor) STANDIN_UNARY(ceil) STANDIN_UNARY(round) STANDIN_UNARY(rint)
STANDIN_UNARY(trunc) STANDIN_UNARY(fabs)
STANDIN_BINARY(atan2) STANDIN_BINARY(pow) STANDIN_BINARY(hypot) STANDIN_BINARY(fmod) STANDIN_BINARY(copysign)
STANDIN_BINARY(fmin) STANDIN_BINARY(fmax)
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

#define STANDIN_OPERATOR(name, op) \
    inline float __f##name##_rn(float a, float b) { return a op b; } \
    inline double __d##name##_rn(double a, double b) { return a op b; }
STANDIN_OPERATOR(add, +) STANDIN_OPERATOR(sub, -) STANDIN_OPERATOR(mul, *) STANDIN_OPERATOR(div, /)
inline float __fdividef(float a, float b) { return a / b; }

#define STANDIN_EACH_INTEGER(F) F(int) F(unsigned) F(long long) F(unsigned long long)
#define STANDIN_MIN_MAX(T) \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; }
STANDIN_EACH_INTEGER(STANDIN_MIN_MAX)
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return x < 0 ? -x : x; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
#define __mulhi standin::high_product<int>
#define __umulhi standin::high_product<unsigned>
#define __mul64hi standin::high_product<long long>
#define __umul64hi standin::high_product<unsigned long long>

#define STANDIN_BITCAST(name, From, To) inline To name(From x) { return __builtin_bit_cast(To, x); }
STANDIN_BITCAST(__float_as_int, float, int) STANDIN_BITCAST(__int_as_float, int, float)
STANDIN_BITCAST(__float_as_uint, float, unsigned) STANDIN_BITCAST(__uint_as_float, unsigned, float)
STANDIN_BITCAST(__double_as_longlong, double, long long) STANDIN_BITCAST(__longlong_as_double, long long, double)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __builtin_bit_cast(double, int2{low, high}); }

// As PTX's `cvt` does: it saturates, and NaN gives 0 only from float32 to 32 bits. Otherwise NaN gives the top bit.
template <class To, class From> To standin_truncate(From x) {
    constexpr To top = To(1) << (8 * sizeof(To) - 1), lowest = To(-1) < 0 ? top : 0, highest = ~lowest;
    if (x != x) return sizeof(From) == 4 && sizeof(To) == 4 ? 0 : top;
    return x <= From(lowest) ? lowest : x >= From(highest) ? highest : To(x);
}
#define STANDIN_TRUNCATE(name, To) \
    inline To __float2##name##_rz(float x) { return standin_truncate<To>(x); } \
    inline To __double2##name##_rz(double x) { return standin_truncate<To>(x); }
STANDIN_TRUNCATE(int, int) STANDIN_TRUNCATE(uint, unsigned)
STANDIN_TRUNCATE(ll, long long) STANDIN_TRUNCATE(ull, unsigned long long)

// The overloads are CUDA's own: for example, there is no `atomicAdd` of a signed 64-bit integer.
#define STANDIN_ATOMIC(name, T, result) \
    inline T name(T* cell, T x) { return standin::update(cell, [x](T old) { return result; }); }
#define STANDIN_ORDERED_ATOMICS(T) \
    STANDIN_ATOMIC(atomicMin, T, min(old, x)) STANDIN_ATOMIC(atomicMax, T, max(old, x)) \
    STANDIN_ATOMIC(atomicAnd, T, old & x) STANDIN_ATOMIC(atomicOr, T, old | x) STANDIN_ATOMIC(atomicXor, T, old ^ x)
#define STANDIN_WORD_ATOMICS(T) \
    STANDIN_ATOMIC(atomicAdd, T, standin::wrapping_add(old, x)) STANDIN_ATOMIC(atomicExch, T, x) \
    inline T atomicCAS(T* cell, T expected, T x) { \
        return standin::update(cell, [=](T old) { return old == expected ? x : old; }); \
    }
STANDIN_EACH_INTEGER(STANDIN_ORDERED_ATOMICS)
STANDIN_WORD_ATOMICS(int) STANDIN_WORD_ATOMICS(unsigned) STANDIN_WORD_ATOMICS(unsigned long long)
STANDIN_ATOMIC(atomicSub, int, standin::wrapping_sub(old, x)) STANDIN_ATOMIC(atomicSub, unsigned, old - x)
STANDIN_ATOMIC(atomicAdd, float, old + x) STANDIN_ATOMIC(atomicAdd, double, old + x) STANDIN_ATOMIC(atomicExch, float, x)

// The hardware reads only the low five bits of the operand.
template <class T> T __shfl_sync(unsigned, T x, int lane) { return standin::shuffle(x, lane & 31); }
template <class T> T __shfl_down_sync(unsigned, T x, unsigned d) { return standin::shuffle(x, standin::here.lane + d % 32); }
template <class T> T __shfl_up_sync(unsigned, T x, unsigned d) { return standin::shuffle(x, standin::here.lane - d % 32); }
template <class T> T __shfl_xor_sync(unsigned, T x, int m) { return standin::shuffle(x, standin::here.lane ^ (m & 31)); }
inline unsigned __ballot_sync(unsigned, int condition) { return standin::ballot(condition); }
inline int __any_sync(unsigned, int condition) { return standin::ballot(condition) != 0; }
inline int __all_sync(unsigned, int condition) { return standin::ballot(!condition) == 0; }
