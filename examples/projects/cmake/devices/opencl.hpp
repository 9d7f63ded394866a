// The first OpenCL device, with a queue and a program that is not yet built. It owns the buffers that it makes.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <vector>

#include "check.hpp"

class Device {
public:
    cl_device_id id;
    cl_command_queue queue;
    cl_program program;

    explicit Device(const char* source) {
        cl_int status;
        cl_platform_id platform;
        CHECK(clGetPlatformIDs(1, &platform, nullptr));
        CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr));
        context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, &status);
        check(status, "clCreateContext");
        queue = clCreateCommandQueue(context, id, 0, &status);
        check(status, "clCreateCommandQueue");
        program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
        check(status, "clCreateProgramWithSource");
    }

    Device(const Device&) = delete;

    ~Device() {
        clFinish(queue);
        for (cl_mem buffer : buffers) clReleaseMemObject(buffer);
        clReleaseProgram(program);
        clReleaseCommandQueue(queue);
        clReleaseContext(context);
    }

    // OpenCL has no empty buffers, and no empty copies.
    cl_mem allocate(size_t size) {
        cl_int status;
        buffers.push_back(clCreateBuffer(context, CL_MEM_READ_WRITE, std::max<size_t>(size, 1), nullptr, &status));
        check(status, "clCreateBuffer");
        return buffers.back();
    }

    template <class T>
    cl_mem upload(const std::vector<T>& values) {
        const size_t size = values.size() * sizeof(T);
        cl_mem buffer = allocate(size);
        if (size) CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, values.data(), 0, nullptr, nullptr));
        return buffer;
    }

    template <class T>
    void download(cl_mem buffer, std::vector<T>& values) {
        const size_t size = values.size() * sizeof(T);
        if (size) CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, values.data(), 0, nullptr, nullptr));
    }

private:
    cl_context context;
    std::vector<cl_mem> buffers;
};
