/* What library.h asks of a host, on an NVIDIA GPU. */
#include "library.h"

void start(void) {}

void* upload(const void* data, size_t size) {
    void* buffer;
    CHECK(cudaMalloc(&buffer, size + 1) == cudaSuccess && cudaMemcpy(buffer, data, size, cudaMemcpyHostToDevice) == cudaSuccess);
    return buffer;
}

void download(void* buffer, void* data, size_t size) {
    CHECK(cudaMemcpy(data, buffer, size, cudaMemcpyDeviceToHost) == cudaSuccess && cudaFree(buffer) == cudaSuccess);
}

#define cudaLaunchKernel(...) (saw_launch("?"), cudaLaunchKernel(__VA_ARGS__))
#define cudaMemsetAsync(address, value, size, stream) (saw_clear(size), cudaMemsetAsync(address, value, size, stream))
