/* Multiplies matrices of small integers, whose sums are exact, and prints the entry that each launch took. */
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <vector>

#include "check.h"
#include "matmul.cu"

static const void* launched;
#define cudaLaunchKernel(kernel, ...) cudaLaunchKernel(launched = kernel, __VA_ARGS__)

#include "matmul.h"

template <typename T> static T* upload(const std::vector<T>& cells) {
    T* copy;
    CHECK(!cudaMalloc(&copy, cells.size() * sizeof(T)));
    CHECK(!cudaMemcpy(copy, cells.data(), cells.size() * sizeof(T), cudaMemcpyHostToDevice));
    return copy;
}

static int a_at(size_t i, size_t k) { return (int)((i * 7 + k * k) % 9) - 4; }
static int b_at(size_t k, size_t j) { return (int)((j * j + k * 5) % 7) - 3; }

/* Each row is followed by `gap` cells that are not the matrix's, and each matrix starts `skew` cells in. */
static void multiply(size_t rows, size_t cols, size_t depth, size_t gap, size_t skew) {
    const uint16_t not_a_number = 0xFFFF;
    std::vector<uint16_t> a(skew + rows * (depth + gap), not_a_number), b(skew + depth * (cols + gap), not_a_number);
    std::vector<float> c(skew + rows * (cols + gap), -0.5f), expected = c;
    for (size_t k = 0; k < depth; k++) {
        for (size_t i = 0; i < rows; i++) a[skew + i * (depth + gap) + k] = __half_raw(__half((float)a_at(i, k))).x;
        for (size_t j = 0; j < cols; j++) b[skew + k * (cols + gap) + j] = __half_raw(__half((float)b_at(k, j))).x;
    }
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < cols; j++) {
            int sum = 0;
            for (size_t k = 0; k < depth; k++) sum += a_at(i, k) * b_at(k, j);
            expected[skew + i * (cols + gap) + j] = (float)sum;
        }
    }
    float* result = upload(c);
    CHECK(!matmul_float16_launch(0, upload(a) + skew, rows, depth, depth + gap, upload(b) + skew, depth, cols, cols + gap,
                                 result + skew, rows, cols, cols + gap));
    CHECK(!cudaMemcpy(c.data(), result, c.size() * sizeof(float), cudaMemcpyDeviceToHost));
    CHECK(c == expected);
    const char* name;
    CHECK(!cudaFuncGetName(&name, launched));
    puts(name);
}

int main() {
    sarek_device device;
    if (!sarek_cuda_device(&device)) device.capability = 0;
    printf("%d\n", device.capability);
    if (device.capability != 90) return 0;
    multiply(512, 1024, 256, 0, 0);
    multiply(300, 520, 200, 8, 8);
    multiply(300, 520, 200, 8, 1);
    multiply(129, 257, 65, 2, 0);
}
