/* Buffers on the current CUDA device. A copy waits for the launches on the default stream. */
#ifndef DEVICE_H
#define DEVICE_H

#include <cuda_runtime.h>

#include "check.h"

static inline void* allocate(size_t size) {
    void* buffer;
    CHECK(cudaMalloc(&buffer, size));
    return buffer;
}

static inline void* upload(const void* bytes, size_t size) {
    void* buffer = allocate(size);
    CHECK(cudaMemcpy(buffer, bytes, size, cudaMemcpyHostToDevice));
    return buffer;
}

static inline void download(const void* buffer, void* bytes, size_t size) {
    CHECK(cudaMemcpy(bytes, buffer, size, cudaMemcpyDeviceToHost));
}

#endif
