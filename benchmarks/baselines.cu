// The baselines that the examples are measured against: CUB, and hand-written CUDA for three of the examples.
// The hand-written kernels support only the sizes that the benchmark uses, so they have no bounds checks.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

namespace {

struct IsBelowAHalf {
    __device__ bool operator()(float value) const { return value < 0.5f; }
};

__global__ void add(const float4* __restrict__ a, const float4* __restrict__ b, float4* __restrict__ c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 x = a[i], y = b[i];
    c[i] = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
}

__global__ void clear(float* total) { *total = 0.0f; }

__global__ void __launch_bounds__(256) sum(const float4* __restrict__ x, int tiles, float* total) {
    __shared__ float warps[8];
    float mine = 0.0f;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        float4 held[4];
        for (int c = 0; c < 4; c++) held[c] = x[tile * 1024 + c * 256 + threadIdx.x];
        for (int c = 0; c < 4; c++) mine += (held[c].x + held[c].y) + (held[c].z + held[c].w);
    }
    for (int distance = 16; distance > 0; distance /= 2) mine += __shfl_down_sync(~0u, mine, distance);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = mine;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < 8; warp++) mine += warps[warp];
        atomicAdd(total, mine);
    }
}

__global__ void __launch_bounds__(256) transpose(const float* __restrict__ src, float* __restrict__ dst, int side) {
    __shared__ float tile[64][65];
    int top = blockIdx.x * 64, left = blockIdx.y * 64;
    int row = threadIdx.x / 16, col = threadIdx.x % 16 * 4;
    float4 held[4];
    for (int c = 0; c < 4; c++) held[c] = *(const float4*)&src[(top + row + 16 * c) * side + left + col];
    for (int c = 0; c < 4; c++) {
        float* cells = &tile[row + 16 * c][col];
        cells[0] = held[c].x, cells[1] = held[c].y, cells[2] = held[c].z, cells[3] = held[c].w;
    }
    __syncthreads();
    for (int r = row; r < row + 64; r += 16) {
        float4 column = make_float4(tile[col][r], tile[col + 1][r], tile[col + 2][r], tile[col + 3][r]);
        *(float4*)&dst[(left + r) * side + top + col] = column;
    }
}

}  // namespace

// Each function returns a cudaError_t, and runs on the default stream.
extern "C" {

int cub_sum(const float* x, float* total, int n, void* scratch, size_t bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, x, total, n);
}

int cub_scan(const float* x, float* out, int n, void* scratch, size_t bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, n);
}

int cub_filter(const float* x, float* out, int* count, int n, void* scratch, size_t bytes) {
    return cub::DeviceSelect::If(scratch, bytes, x, out, count, n, IsBelowAHalf());
}

int cub_sort(const unsigned* keys, unsigned* out, int n, void* scratch, size_t bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, out, n);
}

int cub_histogram(const float* samples, int* counts, int n, void* scratch, size_t bytes) {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, samples, counts, 257, 0.0f, 1.0f, n);
}

int hand_written_add(const float4* a, const float4* b, float4* c, int n) {
    add<<<n / 1024, 256>>>(a, b, c);
    return cudaGetLastError();
}

int hand_written_sum(const float4* x, float* total, int n) {
    clear<<<1, 1>>>(total);
    sum<<<4224, 256>>>(x, n / 4096, total);
    return cudaGetLastError();
}

int hand_written_transpose(const float* src, float* dst, int side) {
    transpose<<<dim3(side / 64, side / 64), 256>>>(src, dst, side);
    return cudaGetLastError();
}
}
