// Runs the pipeline on CUDA. It is plain C++: nvcc compiles the kernels from heat.cu.
#include <cuda_runtime.h>

#include "rod.hpp"

int main() {
    std::vector<float> temperatures = first_temperatures();
    const size_t workspace_size = two_steps_workspace_size(cells, cells, rod);
    float *before, *after;
    void* workspace;
    CHECK(cudaMalloc(&before, bytes));
    CHECK(cudaMalloc(&after, bytes));
    CHECK(cudaMalloc(&workspace, workspace_size));

    CHECK(cudaMemcpy(before, temperatures.data(), bytes, cudaMemcpyHostToDevice));
    CHECK(two_steps_launch(nullptr, before, cells, after, cells, rod, workspace, workspace_size));
    CHECK(cudaMemcpy(temperatures.data(), after, bytes, cudaMemcpyDeviceToHost));

    cudaFree(workspace);
    cudaFree(after);
    cudaFree(before);
    return check_rod("CUDA", temperatures.data());
}
