// The current CUDA device, which owns the buffers that it makes.
#pragma once

#include <cuda_runtime.h>

#include <vector>

#include "check.hpp"

class Device {
public:
    const cudaStream_t stream = nullptr;  // The default stream, for which each copy waits.

    Device() = default;
    Device(const Device&) = delete;

    ~Device() {
        for (void* buffer : buffers) cudaFree(buffer);
    }

    void* allocate(size_t size) {
        CHECK(cudaMalloc(&buffers.emplace_back(), size));
        return buffers.back();
    }

    template <class T>
    T* upload(const std::vector<T>& values) {
        void* buffer = allocate(values.size() * sizeof(T));
        CHECK(cudaMemcpy(buffer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
        return static_cast<T*>(buffer);
    }

    template <class T>
    void download(const T* buffer, std::vector<T>& values) {
        CHECK(cudaMemcpy(values.data(), buffer, values.size() * sizeof(T), cudaMemcpyDeviceToHost));
    }

private:
    std::vector<void*> buffers;
};
