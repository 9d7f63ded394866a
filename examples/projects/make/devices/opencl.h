/* The first OpenCL device, with a queue and a program that is not yet built. It owns the buffers that it makes. */
#ifndef DEVICE_H
#define DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "check.h"

enum { MOST_BUFFERS = 8 };

typedef struct {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_mem buffers[MOST_BUFFERS];
    int buffer_count;
} Device;

static inline Device open_device(const char* source) {
    Device device = {0};
    cl_int status;
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device.id, NULL));
    device.context = clCreateContext(NULL, 1, &device.id, NULL, NULL, &status);
    check(status, "clCreateContext");
    device.queue = clCreateCommandQueue(device.context, device.id, 0, &status);
    check(status, "clCreateCommandQueue");
    device.program = clCreateProgramWithSource(device.context, 1, &source, NULL, &status);
    check(status, "clCreateProgramWithSource");
    return device;
}

static inline cl_mem allocate(Device* device, size_t size) {
    check(device->buffer_count == MOST_BUFFERS, "making one more buffer");
    cl_int status;
    cl_mem buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &status);
    check(status, "clCreateBuffer");
    return device->buffers[device->buffer_count++] = buffer;
}

static inline cl_mem upload(Device* device, const void* bytes, size_t size) {
    cl_mem buffer = allocate(device, size);
    CHECK(clEnqueueWriteBuffer(device->queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
    return buffer;
}

static inline void download(const Device* device, cl_mem buffer, void* bytes, size_t size) {
    CHECK(clEnqueueReadBuffer(device->queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
}

static inline void close_device(const Device* device) {
    for (int i = 0; i < device->buffer_count; i++) clReleaseMemObject(device->buffers[i]);
    clReleaseProgram(device->program);
    clReleaseCommandQueue(device->queue);
    clReleaseContext(device->context);
}

#endif
