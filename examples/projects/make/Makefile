# An image filter, with a program for each API. `make` builds all three, and `make build/opencl` builds one.
#
#   make build/opencl build/hazy.ppm && build/opencl build/hazy.ppm clear.ppm
SAREKC ?= sarekc
NVCC ?= nvcc
CFLAGS ?= -std=c11 -O2 -Wall -Wextra
NVCCFLAGS ?= -O2

.PHONY: all clean
all: build/opencl build/vulkan build/cuda build/hazy.ppm

# Each API has a folder of generated code. sarekc renews the stamp, and only those outputs that change. The depfile adds
# the imports, and is made again if it is lost. -O adds fast entries, which the launchers take where they apply.
build/gen_%/stamp: kernels/enhance.sarek build/gen_%/stamp.d
	$(SAREKC) build $< -O --target $* --emit $(EMIT_$*) --out-dir $(@D) --stamp $@ --depfile $(@D)/stamp.d

EMIT_opencl = header,embed
EMIT_vulkan = header,launcher
EMIT_cuda = header,source
OPENCL = build/gen_opencl/enhance.h build/gen_opencl/enhance_opencl.h
VULKAN = build/gen_vulkan/enhance.h build/gen_vulkan/enhance_vulkan_launcher.h
CUDA = build/gen_cuda/enhance.h build/gen_cuda/enhance.cu
$(OPENCL): build/gen_opencl/stamp ;
$(VULKAN): build/gen_vulkan/stamp ;
$(CUDA): build/gen_cuda/stamp ;
build/gen_opencl/stamp.d build/gen_vulkan/stamp.d build/gen_cuda/stamp.d:

COMMON = job.h ppm.h devices/check.h

build/opencl: opencl.c devices/opencl.h $(COMMON) $(OPENCL)
	$(CC) $(CFLAGS) -Ibuild/gen_opencl $< -o $@ -lOpenCL

build/vulkan: vulkan.c devices/vulkan.h $(COMMON) $(VULKAN)
	$(CC) $(CFLAGS) -Ibuild/gen_vulkan $< -o $@ -lvulkan

build/cuda: cuda.c devices/cuda.h $(COMMON) $(CUDA)
	$(NVCC) $(NVCCFLAGS) -Ibuild/gen_cuda $< build/gen_cuda/enhance.cu -o $@

build/hazy.ppm: hazy.c ppm.h
	mkdir -p build
	$(CC) $(CFLAGS) $< -o build/hazy -lm
	build/hazy $@

clean:
	rm -rf build

-include $(wildcard build/*/stamp.d)
