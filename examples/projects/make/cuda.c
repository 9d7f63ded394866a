/* Runs the pipeline on CUDA. It is plain C: nvcc compiles the kernels from develop.cu. */
#include <cuda_runtime.h>

#include "picture.h"

int main(void) {
    static float raw[PIXELS];
    static int32_t grey[PIXELS];
    take_picture(raw);

    const size_t workspace_size = develop_workspace_size(PIXELS, PIXELS, curve);
    void *device_raw, *device_grey, *workspace = NULL;
    CHECK(cudaMalloc(&device_raw, sizeof raw));
    CHECK(cudaMalloc(&device_grey, sizeof grey));
    if (workspace_size) CHECK(cudaMalloc(&workspace, workspace_size));

    CHECK(cudaMemcpy(device_raw, raw, sizeof raw, cudaMemcpyHostToDevice));
    CHECK(develop_launch(0, device_raw, PIXELS, device_grey, PIXELS, curve, workspace, workspace_size));
    CHECK(cudaMemcpy(grey, device_grey, sizeof grey, cudaMemcpyDeviceToHost));

    cudaFree(workspace);
    cudaFree(device_grey);
    cudaFree(device_raw);
    return check_picture("CUDA", grey);
}
