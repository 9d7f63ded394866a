#pragma once

struct __half_raw { unsigned short x; };
struct __half {
    _Float16 value;
    __half() = default;
    constexpr __half(__half_raw raw) : value(__builtin_bit_cast(_Float16, raw.x)) {}
    __half(float x) : value(x) {}
    operator float() const { return value; }
};
typedef __half half;
struct alignas(4) __half2 { __half x, y; };

inline float __half2float(__half x) { return x; }
inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline __half __double2half(double x) { return __builtin_bit_cast(__half, _Float16(x)); }
STUB_BITCAST(__half_as_ushort, __half, unsigned short) STUB_BITCAST(__ushort_as_half, unsigned short, __half)
STUB_BITCAST(__half_as_short, __half, short) STUB_BITCAST(__short_as_half, short, __half)
