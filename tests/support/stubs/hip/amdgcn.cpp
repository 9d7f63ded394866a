// LLVM's intrinsics for AMD's GPUs, on the CPU. See hip_bitcode.py.
// The hardware's approximations, such as the reciprocal and the logarithm, are as exact here as the C library's.
#include "threads.h"

#include <math.h>

using stub::here;

template <class T> static T mantissa(T x) {
    int exponent;
    return isfinite(x) ? frexp(x, &exponent) : x;
}

template <class T> static int exponent(T x) { return isfinite(x) && x != 0 ? ilogb(x) + 1 : 0; }

// These instructions take a subnormal number for zero, and never give one.
static float flushed(float x) { return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x; }

extern "C" {

unsigned amdgcn_wavefront;

#define AXIS(letter) \
    unsigned amdgcn_workitem_id_##letter() { return here.in_block.letter; } \
    unsigned amdgcn_workgroup_id_##letter() { return here.block.letter; }
AXIS(x) AXIS(y) AXIS(z)

// The start of the hidden arguments of a code object of version 5.
const void* amdgcn_implicitarg_ptr() {
    static struct { stub::Triple blocks; unsigned short x, y, z, remainders[3]; } hidden;
    hidden.blocks = here.grid_size;
    hidden.x = here.block_size.x, hidden.y = here.block_size.y, hidden.z = here.block_size.z;
    return &hidden;
}

void amdgcn_give_way() { stub::give_way(); }
void amdgcn_s_barrier() { stub::wait_for_block(); }
void amdgcn_wave_barrier() { stub::wait_for_warp(); }
void amdgcn_trap() { stub::fail("the kernel trapped"); }

static unsigned lane() { return here.linear % amdgcn_wavefront; }
static unsigned bits_below(unsigned mask, int end) {
    return __builtin_popcount(end >= 32 ? mask : end > 0 ? mask & ~(~0u << end) : 0);
}
unsigned amdgcn_mbcnt_lo(unsigned mask, unsigned start) { return start + bits_below(mask, lane()); }
unsigned amdgcn_mbcnt_hi(unsigned mask, unsigned start) { return start + bits_below(mask, int(lane()) - 32); }

// The scheduler's warp is the lanes that are sure to arrive together, which may be one half of a wavefront.
unsigned amdgcn_ds_bpermute(unsigned address, unsigned value) {
    unsigned source = address / 4 % amdgcn_wavefront - (lane() - here.lane);
    if (source >= here.warp_size) stub::fail("a shuffle reads the other half of the wavefront");
    return stub::shuffle(value, source);
}

unsigned long long amdgcn_votes_i64(unsigned char condition) {
    return stub::wavefront_ballot(condition & 1, amdgcn_wavefront);
}
unsigned amdgcn_votes_i32(unsigned char condition) { return amdgcn_votes_i64(condition); }
unsigned long long amdgcn_ballot_i64(unsigned char condition) { return amdgcn_votes_i64(condition); }
unsigned amdgcn_ballot_i32(unsigned char condition) { return amdgcn_votes_i64(condition); }

#define EACH_FLOAT(T, suffix) \
    T amdgcn_canonicalize_##suffix(T x) { return x != x ? x + x : x; } \
    T amdgcn_frexp_mant_##suffix(T x) { return mantissa(x); } \
    int amdgcn_frexp_exp_i32_##suffix(T x) { return exponent(x); }
EACH_FLOAT(float, f32) EACH_FLOAT(double, f64)

#define APPROXIMATION(name, value) \
    float amdgcn_##name##_f32(float given) { \
        double x = flushed(given); \
        return flushed(value); \
    }
APPROXIMATION(rcp, 1 / x) APPROXIMATION(sqrt, sqrt(x)) APPROXIMATION(rsq, 1 / sqrt(x))
APPROXIMATION(exp2, exp2(x)) APPROXIMATION(log, log2(x))
APPROXIMATION(sin, sin(2 * M_PI * x)) APPROXIMATION(cos, cos(2 * M_PI * x))
double amdgcn_rcp_f64(double x) { return 1 / x; }
double amdgcn_rsq_f64(double x) { return 1 / sqrt(x); }

// One of the runs of 53 bits of 2 / pi that matter in reducing the angle `x`.
double amdgcn_trig_preop_f64(double x, unsigned run) {
    const char bits[] = BITS_OF_2_OVER_PI;
    int biased = __builtin_bit_cast(unsigned long long, x) >> 52 & 0x7FF;
    int first = run % 32 * 53 + (biased > 1077 ? biased - 1077 : 0);
    double sum = 0;
    for (int i = first; i < first + 53; i++) sum = 2 * sum + (i < int(sizeof bits) && bits[i] == '1');
    return ldexp(sum, -53 - first + (biased >= 1968 ? 128 : 0));
}

// Only printf and older code objects use these.
#define UNUSED(name) void amdgcn_##name() { stub::fail("the kernel needs AMD's runtime"); }
UNUSED(dispatch_ptr) UNUSED(readfirstlane_i32) UNUSED(s_sendmsg) UNUSED(s_sleep)

}
