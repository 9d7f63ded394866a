# `make` builds three programs that each develop a picture and check it. `make build/opencl` builds one.
SAREKC ?= sarekc
NVCC ?= nvcc
CFLAGS ?= -std=c11 -O2 -Wall -Wextra
NVCCFLAGS ?= -O2

.PHONY: all clean
all: build/opencl build/vulkan build/cuda

# One run of sarekc makes all the targets of a pattern rule, so `make -j` is safe. -O adds fast entries, which the
# launchers for CUDA and OpenCL take where they apply.
build/%.h build/%.cu build/%_opencl.h: kernels/%.sarek
	$(SAREKC) build $< -O -t cuda,opencl --emit source,header,embed --out-dir build --depfile build/$*.d

# A rule of its own, because only this one needs shaderc. It has -O too, since the header names the fast entries.
build/%_vulkan.h: kernels/%.sarek
	$(SAREKC) build $< -O -t vulkan --emit embed --out-dir build --depfile build/$*_vulkan.d

build/opencl: opencl.c picture.h build/develop.h build/develop_opencl.h
	$(CC) $(CFLAGS) -Ibuild $< -o $@ -lOpenCL

build/vulkan: vulkan.c picture.h build/develop.h build/develop_vulkan.h
	$(CC) $(CFLAGS) -Ibuild $< -o $@ -lvulkan

build/cuda: cuda.c picture.h build/develop.h build/develop.cu
	$(NVCC) $(NVCCFLAGS) -Ibuild $< build/develop.cu -o $@

clean:
	rm -rf build

-include $(wildcard build/*.d)
