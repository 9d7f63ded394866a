// What a kernel on the CPU knows of its thread. threads.cpp runs the threads.
#pragma once

namespace stub {

struct Triple { unsigned x, y, z; };
struct Place { Triple in_block, block, block_size, grid_size; unsigned linear, lane, warp_size; };
extern Place here;

void wait_for_block();
void wait_for_warp();
// Lets the other threads run, so that atomics interleave and a thread can spin.
void give_way();
[[noreturn]] void fail(const char* why);
// The whole warp calls these together. A lane that is out of range gives the caller's own value.
unsigned long long exchange(unsigned long long value, unsigned lane);
unsigned long long ballot(bool condition);
// Each lane holds an equal run of the row-major elements of three square matrices. `sum` gains `a` times `b`.
void multiply_tiles(const float* a, const float* b, float* sum, unsigned side);

template <class T> T shuffle(T value, unsigned lane) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = exchange(bits, lane);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

// The warp may be one half of a wavefront. The other half may or may not be running, so its votes are arbitrary.
inline unsigned long long wavefront_ballot(bool condition, unsigned wavefront) {
    unsigned long long votes = ballot(condition), others = 0xA5A5A5A5;
    if (here.warp_size == wavefront) return votes;
    return here.linear % wavefront < 32 ? others << 32 | votes : votes << 32 | others;
}

template <class T, class Change> T update(volatile T* cell, Change change) {
    give_way();
    T old = *cell;
    *cell = change(old);
    return old;
}

template <class T> T wrapping_add(T a, T b) { return __builtin_add_overflow(a, b, &a), a; }
template <class T> T wrapping_sub(T a, T b) { return __builtin_sub_overflow(a, b, &a), a; }
template <class T> T high_product(T a, T b) {
    return T(-1) < 0 ? T(__int128(a) * b >> 8 * sizeof(T)) : T((unsigned __int128)a * b >> 8 * sizeof(T));
}

unsigned short nearest_bfloat16(long double value);
inline float bfloat16_value(unsigned short bits) { return __builtin_bit_cast(float, unsigned(bits) << 16); }

// Becomes whatever the kernel's parameter is, from the bytes at an address.
struct Argument {
    const void* bytes;
    template <class T> operator T() const {
        T value;
        __builtin_memcpy(&value, bytes, sizeof value);
        return value;
    }
};

}  // namespace stub
