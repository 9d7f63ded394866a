// Each lane holds eight neighbouring elements of a row.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major { static const bool is_transposed = false; };
struct col_major { static const bool is_transposed = true; };
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
    static_assert(M == 16 && N == 16 && K == 16);
    static const int num_elements = 8;
    T x[num_elements];
};
template <class Use, class T, class Layout = void> using tile = fragment<Use, 16, 16, 16, T, Layout>;

template <class T> T& element(T* start, unsigned stride, bool is_transposed, int index) {
    if (size_t(start) % 32 || stride * sizeof(T) % 16) stub::fail("a tile or its stride is misaligned");
    unsigned row = stub::here.lane / 2, column = stub::here.lane % 2 * 8 + index;
    return is_transposed ? start[column * stride + row] : start[row * stride + column];
}

template <class Use, class T, class Layout, class Value> void fill_fragment(tile<Use, T, Layout>& to, Value value) {
    for (T& each : to.x) each = value;
}

template <class Use, class T, class Layout> void load_matrix_sync(tile<Use, T, Layout>& to, const T* from, unsigned stride) {
    stub::wait_for_warp();
    for (int i = 0; i < 8; i++) to.x[i] = element(from, stride, Layout::is_transposed, i);
    stub::wait_for_warp();
}

inline void load_matrix_sync(tile<accumulator, float>& to, const float* from, unsigned stride, layout_t layout) {
    stub::wait_for_warp();
    for (int i = 0; i < 8; i++) to.x[i] = element(from, stride, layout == mem_col_major, i);
    stub::wait_for_warp();
}

inline void store_matrix_sync(float* to, const tile<accumulator, float>& from, unsigned stride, layout_t layout) {
    stub::wait_for_warp();
    for (int i = 0; i < 8; i++) element(to, stride, layout == mem_col_major, i) = from.x[i];
    stub::wait_for_warp();
}

template <class T, class LayoutA, class LayoutB>
void mma_sync(tile<accumulator, float>& to, const tile<matrix_a, T, LayoutA>& a, const tile<matrix_b, T, LayoutB>& b,
              const tile<accumulator, float>& sum) {
    float left[8], right[8];
    for (int i = 0; i < 8; i++) left[i] = a.x[i], right[i] = b.x[i];
    to = sum;
    stub::multiply_tiles(left, right, to.x, 16);
}

}  // namespace nvcuda::wmma
