#pragma once

struct __nv_bfloat16_raw { unsigned short x; };
struct __nv_bfloat16 {
    unsigned short bits;
    __nv_bfloat16() = default;
    constexpr __nv_bfloat16(__nv_bfloat16_raw raw) : bits(raw.x) {}
    __nv_bfloat16(float x) : bits(stub::nearest_bfloat16(x)) {}
    operator float() const { return stub::bfloat16_value(bits); }
};

STUB_BITCAST(__bfloat16_as_ushort, __nv_bfloat16, unsigned short)
STUB_BITCAST(__ushort_as_bfloat16, unsigned short, __nv_bfloat16)
inline float __bfloat162float(__nv_bfloat16 x) { return x; }
inline __nv_bfloat16 __float2bfloat16(float x) { return x; }
inline __nv_bfloat16 __float2bfloat16_rn(float x) { return x; }
inline __nv_bfloat16 __double2bfloat16(double x) { return __ushort_as_bfloat16(stub::nearest_bfloat16(x)); }
